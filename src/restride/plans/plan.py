"""Plans, and the requests that they answer."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from restride.plans.casting import Casting, check_casts, common_dtype
from restride.plans.fill import Fill
from restride.plans.operands import Dims, DType, Group, Operands, listed, regrouped
from restride.plans.steps import Cast, Permute, Step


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

    @property
    def folds(self) -> bool:
        return all(step.folds(inputs) for step, inputs in self.steps_with_inputs())

    @property
    def repeats_items(self) -> bool:
        return any(step.repeats_items for step in self.steps)

    def has(self, *classes: type) -> bool:
        return any(isinstance(step, classes) for step in self.steps)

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

    def batched(self, size: int, axis: int) -> "Plan":
        """The plan for operands with a batch on `axis`. Its results have the batch in front."""
        inputs = tuple(
            Group((*dims[:axis], size, *dims[axis:]), dtype, repeat)
            for dims, dtype, repeat in self.inputs
        )
        to_front = axis, *range(axis), *range(axis + 1, len(inputs[0].dims))
        steps: list[Step] = [Permute(to_front)] if axis else []
        for step, operands in self.steps_with_inputs():
            for new in step.batched(operands, size):
                if steps and isinstance(new, Permute) and isinstance(last := steps[-1], Permute):
                    steps[-1] = Permute(tuple(last.axes[axis] for axis in new.axes))
                else:
                    steps.append(new)
        return Plan(inputs, tuple(steps))

    def without_casts(self) -> "Plan":
        return Plan(self.inputs, tuple(step for step in self.steps if not isinstance(step, Cast)))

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


class Request:
    """An operation with its axes or layout, but not its operands' sizes. Requests are hashable.

    It is not an `ABC`, for which `isinstance` would take a tenth of a small call's time.
    """

    promotes: ClassVar[bool] = False
    """Whether the operands' library chooses a common dtype for them."""
    has_sizes: ClassVar[bool] = False
    """Whether it holds sizes of its own, which may differ on every call as the operands' do."""

    @abstractmethod
    def steps(self, operands: Operands) -> tuple[Step, ...]:
        """Check the operands' sizes and plan for them."""

    def with_sizes(self, change: Callable[[int], int]) -> "Request":
        """The same request, with `change` applied to each of its own sizes in turn."""
        return self

    def with_fills(self, change: Callable[[Fill], Fill]) -> "Request":
        """Likewise for each value that it pads with."""
        return self

    @cached_property
    def unsized(self) -> tuple["Request", Dims]:
        """The request that stands for all that differ only in their sizes, and this one's."""
        sizes: list[int] = []

        def take_out(size: int) -> int:
            sizes.append(size)
            return 0

        generic = self.with_sizes(take_out)
        return generic, tuple(sizes)

    def plan(
        self, operands: Operands, dtype: DType | None = None, casting: Casting = "unsafe"
    ) -> Plan:
        """The plan that casts the operands to `dtype`, if given, and then does the operation."""
        check_casts(operands, dtype, casting)
        if dtype is None or all(group.dtype == dtype for group in operands):
            return Plan(operands, self.steps(operands))
        cast = Cast((dtype,) * len(operands))
        return Plan(operands, (cast, *self.steps(cast.results(operands))))

    def numpy_plan(self, operands: Operands, dtype: Any, casting: Casting) -> Plan:
        """`plan`, with the user's `dtype` or else NumPy's promotion."""
        if dtype is not None or self.promotes:
            dtype = common_dtype([group.dtype for group in operands], dtype, operands)
        return self.plan(operands, dtype, casting)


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

    def plan(
        self, operands: Operands, dtype: DType | None = None, casting: Casting = "unsafe"
    ) -> Plan:
        return Plan(self.finished.inputs, self.steps(operands))
