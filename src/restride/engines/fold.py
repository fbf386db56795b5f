"""Fold a plan's steps and its operands' strides into one pass of moves.

Each group of operands is tracked as a list of boxes in an array of sizes `(repeat, *dims)`,
so that stacking and unstacking are permutations like any other.
"""

from collections.abc import Iterator

from restride.engines.boxes import Box, Digit, NotStridedError, block_digits
from restride.engines.moves import OPERAND, Memory, Move, Strided
from restride.plans.axes import with_size
from restride.plans.operands import Dims, Group, Operands
from restride.plans.plan import Plan
from restride.plans.steps import Cast, Join, Pad, Permute, Reshape, Slice, Split, Step

Boxes = list[Box]


class NeedsTemporaryError(Exception):
    """The operands must be made dense before the step at `position`."""

    def __init__(self, position: int) -> None:
        self.position = position


def fold(plan: Plan, sources: Memory, destinations: Memory) -> list[Move]:
    """Simplified moves that, in any order, write each item of the destinations once."""
    groups: list[Boxes] = [[] for _ in plan.inputs]
    for group, first, count, operand, array in _overlay(plan.inputs, sources):
        if all(array.dims):
            digits = block_digits((count, *array.dims), (OPERAND, *array.strides))
            start = (first,) + (0,) * len(array.dims)
            groups[group].append(Box(operand * OPERAND, start, digits, array.dtype))

    for position, (step, inputs) in enumerate(plan.steps_with_inputs()):
        try:
            groups = _through(step, groups, inputs)
        except NotStridedError:
            raise NeedsTemporaryError(position) from None

    moves = []
    for group, first, count, operand, array in _overlay(plan.outputs, destinations):
        for whole in groups[group]:
            for box in whole.clipped(0, first, first + count):
                offset, loops = box.placed((OPERAND, *array.strides))
                destination = (operand - first) * OPERAND + offset
                move = Move(
                    tuple(loops), box.address, destination, box.dtype, array.dtype, box.constant
                )
                moves.append(move.simplified())
    return moves


def _overlay(operands: Operands, memory: Memory) -> Iterator[tuple[int, int, int, int, Strided]]:
    """Match two groupings of the same arrays.

    Yields the group, the first member and count within it, that member's operand number, and how
    those members lie in memory.
    """
    runs = iter(memory)
    operand = left = 0
    for number, group in enumerate(operands):
        first = 0
        while first < group.repeat:
            if not left:
                run = next(runs)
                left = run.repeat
            count = min(left, group.repeat - first)
            yield number, first, count, operand, run
            first, left, operand = first + count, left - count, operand + count


def _through(step: Step, groups: list[Boxes], inputs: Operands) -> list[Boxes]:
    match step:
        case Cast():
            return groups
        case Permute(axes):
            order = (0, *[axis + 1 for axis in axes])
            return [[box.permuted(order) for box in boxes] for boxes in groups]
        case Reshape(shapes):
            return list(map(_reshaped, groups, inputs, shapes))
        case Slice(shapes):
            return list(map(_sliced, groups, shapes))
        case Pad(shapes, fill):
            return [
                [*boxes, *_padding(group, dims, fill.item(group.dtype).tobytes())]
                for boxes, group, dims in zip(groups, inputs, shapes, strict=True)
            ]
        case Join(axis):
            remaining = iter(groups)
            return [list(_joined(remaining, members, axis + 1)) for members in step.members(inputs)]
        case Split(axis, pieces):
            return [
                boxes
                for whole, group, cuts in zip(groups, inputs, pieces, strict=True)
                for boxes in _split(whole, (1, *group.dims), axis + 1, cuts)
            ]
    raise NotStridedError


def _reshaped(boxes: Boxes, group: Group, dims: Dims) -> Boxes:
    old, new = (group.repeat, *group.dims), (group.repeat, *dims)
    return [piece for box in boxes for piece in box.reshaped(old, new)]


def _sliced(boxes: Boxes, dims: Dims) -> Boxes:
    for axis, size in enumerate(dims, 1):
        boxes = [piece for box in boxes for piece in box.clipped(axis, 0, size)]
    return boxes


def _padding(group: Group, dims: Dims, constant: bytes) -> Iterator[Box]:
    old, new = (group.repeat, *group.dims), (group.repeat, *dims)
    zeros = (0,) * len(old)
    for axis in range(1, len(old)):
        sizes = (*old[:axis], new[axis] - old[axis], *new[axis + 1 :])
        if all(sizes):
            start = with_size(zeros, axis, old[axis])
            yield Box(0, start, block_digits(sizes, zeros), group.dtype, constant)


def _joined(groups: Iterator[Boxes], members: Operands, axis: int) -> Iterator[Box]:
    position = 0
    for dims, _, repeat in members:
        length = dims[axis - 1]
        for box in next(groups):
            digits = tuple(
                digit
                if digit.axis
                else Digit(digit.extent, digit.stride, axis, digit.step * length)
                for digit in box.digits
            )
            joined = box._replace(start=with_size(box.start, 0, 0), digits=digits)
            yield joined.shifted(axis, position + box.start[0] * length)
        position += length * repeat


def _split(
    boxes: Boxes, dims: Dims, axis: int, cuts: tuple[tuple[int, int], ...]
) -> Iterator[Boxes]:
    position = 0
    for length, repeat in cuts:
        span = length * repeat
        pieces = [
            piece.shifted(axis, -position)
            for box in boxes
            for piece in box.clipped(axis, position, position + span)
        ]
        if repeat > 1:
            # Divide the axis into (repeat, length), and bring the first of these to the front.
            old, new = with_size(dims, axis, span)[1:], with_size(dims, axis, repeat, length)[1:]
            order = (axis - 1, *with_size(tuple(range(len(new))), axis - 1))
            pieces = [
                piece.permuted(order) for box in pieces for piece in box.reshaped((1, *old), new)
            ]
        yield pieces
        position += span
