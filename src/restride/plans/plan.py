"""Plans, and the requests that they answer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from restride.plans.operands import DType, Operands, listed, regrouped
from restride.plans.steps import Cast, Step


@dataclass(frozen=True)
class Plan:
    """Steps for operands of known sizes."""

    inputs: Operands
    steps: tuple[Step, ...]
    stages: tuple[Operands, ...] = field(init=False, compare=False, repr=False)
    """The operands before each step, and then the outputs."""

    def __post_init__(self) -> None:
        stages = [self.inputs]
        for step in self.steps:
            stages.append(step.results(stages[-1]))
        object.__setattr__(self, "stages", tuple(stages))

    @property
    def outputs(self) -> Operands:
        return self.stages[-1]

    def has(self, *kinds: type) -> bool:
        return any(isinstance(step, kinds) for step in self.steps)

    def steps_with_inputs(self) -> Iterator[tuple[Step, Operands]]:
        return zip(self.steps, self.stages, strict=False)

    @property
    def inverse(self) -> "Plan":
        return self._backwards(step.inverse(inputs) for step, inputs in self.steps_with_inputs())

    @property
    def adjoint(self) -> "Plan":
        """Maps cotangents of the outputs to cotangents of the inputs."""
        return self._backwards(step.adjoint(inputs) for step, inputs in self.steps_with_inputs())

    @property
    def tangent(self) -> "Plan":
        """Maps tangents of the inputs to tangents of the outputs."""
        return Plan(self.inputs, tuple(step.tangent() for step in self.steps))

    def _backwards(self, steps: Iterable[Step]) -> "Plan":
        return Plan(self.outputs, tuple(steps)[::-1])

    def cut(self, position: int) -> tuple["Plan", "Plan"]:
        """The steps before `position`, and the rest."""
        return (
            Plan(self.inputs, self.steps[:position]),
            Plan(self.stages[position], self.steps[position:]),
        )

    def __str__(self) -> str:
        names = [str(step) for step in self.steps] or ["copy"]
        width = max(map(len, names))
        rows = [
            f"  {name:<{width}}  -> {listed(results)}"
            for name, results in zip(names, self.stages[1:] or self.stages, strict=True)
        ]
        return "\n".join([listed(self.inputs), *rows])


class Request(ABC):
    """An operation with its axes or layout, but no sizes. Requests are hashable."""

    promotes: ClassVar[bool] = False
    """Whether the operands' library chooses a common dtype for them."""

    @abstractmethod
    def steps(self, operands: Operands) -> tuple[Step, ...]:
        """Check the operands' sizes and plan for them."""

    def plan(self, operands: Operands, dtype: DType | None = None) -> Plan:
        """The plan that casts the operands to `dtype`, if given, and then does the operation."""
        if dtype is None or all(group.dtype == dtype for group in operands):
            return Plan(operands, self.steps(operands))
        cast = Cast((dtype,) * len(operands))
        return Plan(operands, (cast, *self.steps(cast.results(operands))))


@dataclass(frozen=True)
class Planned(Request):
    """A request to run a finished plan, on operands that must fit it."""

    finished: Plan

    def __hash__(self) -> int:
        # Plans are looked up on every call, and their inputs tell most of them apart.
        return hash(self.finished.inputs[0])

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        expected, given = self.finished.inputs, regrouped(operands)
        if given != regrouped(expected):
            raise ValueError(
                f"the plan is for {listed(expected)}, got {listed(given)}; "
                "build a new plan for these arrays"
            )
        return self.finished.steps

    def plan(self, operands: Operands, dtype: DType | None = None) -> Plan:
        return Plan(self.finished.inputs, self.steps(operands))
