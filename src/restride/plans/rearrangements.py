"""The request that splits, reorders, repeats and merges axes by a pattern."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

from restride.plans.encodings import BYTES
from restride.plans.joins import Joining, Stack, Summary
from restride.plans.operands import Dims, Group, Operands, operand_count
from restride.plans.patterns import Factor, Pattern, Product, read_pattern
from restride.plans.plan import Plan, Request
from restride.plans.splices import repeated
from restride.plans.steps import Permute, Reshape, Step
from restride.shapes.checks import abridge

MOST_AXES = 64
_LONGEST_QUOTE = 200


@dataclass(frozen=True)
class Rearrange(Request):
    pattern: str
    names: tuple[str, ...] = ()
    sizes: Dims = ()

    @property
    def has_sizes(self) -> bool:  # type: ignore[override]
        return bool(self.sizes)

    def with_sizes(self, change: Callable[[int], int]) -> Request:
        return type(self)(self.pattern, self.names, tuple(map(change, self.sizes)))

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        return self.steps_for(operands[0].dims)

    def steps_for(self, dims: Dims) -> tuple[Step, ...]:
        pattern, values = self.solved(dims)

        def sizes(products: tuple[Product, ...]) -> Dims:
            return tuple([_size(product, values) for product in products])

        steps: list[Step] = []
        if (current := sizes(pattern.split)) != dims:
            steps.append(Reshape((current,)))
        if pattern.order:
            steps.append(Permute(pattern.order))
            current = tuple([current[axis] for axis in pattern.order])
        if pattern.added:
            for axis in pattern.added:
                current = (*current[:axis], 1, *current[axis:])
            steps.append(Reshape((current,)))
            times = sizes(tuple(pattern.added.values()))
            steps += [repeated(axis, 1, n) for axis, n in zip(pattern.added, times, strict=True)]
        if pattern.added or sizes(pattern.merged) != current:
            steps.append(Reshape((sizes(pattern.merged),)))
        return tuple(steps)

    def solved(self, dims: Dims) -> tuple[Pattern, dict[Factor, int]]:
        """The pattern, and the size of each factor in it."""
        values: dict[Factor, int] = dict(zip(self.names, self.sizes, strict=True))
        try:
            pattern = read_pattern(self.pattern, len(dims), self.names)
            if max(len(pattern.split) + len(pattern.added), len(pattern.merged)) > MOST_AXES:
                raise ValueError(f"it has more than {MOST_AXES} axes")
            if any([size < 0 for size in self.sizes]):
                raise ValueError("sizes cannot be negative")
            for axis, size in enumerate(dims):
                values[f"#{axis}"] = _rest(pattern, axis, size, values)
        except ValueError as error:
            quoted = abridge(self.pattern, _LONGEST_QUOTE)
            given = "".join(map(", {}={}".format, self.names, self.sizes))
            reason = abridge(f"{given}: {error}", 500)
            raise ValueError(f"cannot rearrange shape {dims} by {quoted}{reason}") from None
        return pattern, values


class RearrangeList(Rearrange, Joining):
    """The pattern's first axis runs over the operands."""

    has_sizes = False  # A join binds those of its groups alone.

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        if odd := next((group for group in operands if group.dims != operands[0].dims), None):
            quoted = abridge(self.pattern, _LONGEST_QUOTE)
            raise ValueError(
                f"cannot rearrange a list by {quoted}: it holds the shapes "
                f"{operands[0].dims} and {odd.dims}; stack them first, with pad="
            )
        stacked = operand_count(operands), *operands[0].dims
        return *Stack(0).steps(operands), *self.steps_for(stacked)

    def joined(self, summary: Summary) -> tuple[int, Dims] | None:
        operands = (
            Group(summary.smallest, BYTES),
            Group(summary.largest, BYTES, summary.operands - 1),
        )
        (result,) = Plan(operands, self.steps(operands)).outputs
        pattern, _ = self.solved((summary.operands, *summary.largest))
        # Operands follow each other only if their axis stays whole and leads one of the result's.
        firsts = [product[:1] for product in pattern.merged]
        is_whole = 0 not in pattern.given and ("#0",) in firsts
        return (firsts.index(("#0",)), result.dims) if is_whole else None


def _size(product: Product, values: dict[Factor, int]) -> int:
    return prod([values[factor] if isinstance(factor, str) else factor for factor in product])


def _rest(pattern: Pattern, axis: int, size: int, values: dict[Factor, int]) -> int:
    """What the given factors leave of an axis."""
    if axis not in pattern.given:
        return size
    known = _size(pattern.given[axis], values)
    if axis in pattern.exact:
        if size != known:
            raise ValueError(f"axis {axis} has size {size}, not {known}")
        return size
    if known == 0 or size % known != 0:
        raise ValueError(f"axis {axis} has size {size}, which {known} does not divide")
    return size // known
