"""Fold a plan's steps and its operands' strides into one pass of moves.

Each group of operands is tracked as a list of regions in an array of sizes `(repeat, *dims)`,
so that stacking and unstacking are permutations like any other.
"""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NoReturn

import numpy as np

from restride.moves.moves import OPERAND, Loop, Memory, Move, Operation, Strided, is_table
from restride.moves.regions import AxisLoop, NotStridedError, Region, block_loops
from restride.plans.axes import with_size
from restride.plans.encodings import (
    BYTES,
    Encoding,
    PackBits,
    UnpackBits,
    narrows,
    samples_per_item,
)
from restride.plans.fill import Fill
from restride.plans.operands import Dims, DType, Group, Operands
from restride.plans.plan import Plan
from restride.plans.steps import Cycles, Pieces, Reshape

Regions = list[Region]
MOST_REGIONS = 256
"""Each spliced axis multiplies them, so beyond this a second pass is quicker than planning."""


class NeedsTemporaryError(Exception):
    """The operands must be made dense before the step at `position`."""

    def __init__(self, position: int) -> None:
        self.position = position


def fold(
    plan: Plan,
    sources: Memory,
    destinations: Memory,
    saturated: tuple[str, ...] = (),
    scales: bool = False,
) -> list[Move]:
    """Moves that, in any order, write each item of the destinations once.

    Casts to the dtypes named in `saturated` turn what is too large into the largest number.
    With `scales`, every move but the fills applies the call's scale and offset.
    """
    if plan.has(Encoding):
        return _fold_packed(plan, sources, destinations)
    if len(destinations) == 1 and plan.steps and isinstance(plan.steps[-1], Reshape):
        plan, destinations = _without_last_reshape(plan, destinations[0])
    groups: list[Regions] = [[] for _ in plan.inputs]
    for group, first, count, operand, array in _overlay(plan.inputs, sources):
        if all(array.dims):
            loops = block_loops((count, *array.dims), (OPERAND, *array.strides))
            start = (first,) + (0,) * len(array.dims)
            groups[group].append(
                Region(operand * OPERAND, start, loops, Operation.copy(array.dtype))
            )

    for position, (step, inputs) in enumerate(plan.steps_with_inputs()):
        try:
            groups = step.apply(_Folding(saturated), groups, inputs)
        except NotStridedError:
            raise NeedsTemporaryError(position) from None

    moves: list[Move] = []
    for group, first, count, operand, array in _overlay(plan.outputs, destinations):
        for whole in groups[group]:
            is_all = count is plan.outputs[group].repeat
            for region in [whole] if is_all else whole.clipped(0, first, first + count):
                offset, placed = region.placed((OPERAND, *array.strides))
                destination = (operand - first) * OPERAND + offset
                operation = region.operation
                if scales and operation.kind != "fill":
                    saturates = operation.destination.name in saturated
                    operation = operation._replace(kind="cast", saturates=saturates, scales=True)
                move = Move(tuple(placed), region.address, destination, operation)
                moves += _with_one_table(move.simplified())
    return moves


def _without_last_reshape(plan: Plan, destination: Strided) -> tuple[Plan, Memory]:
    """A dense destination has any shape, whereas regions can be cut to fit only some."""
    if len(plan.outputs) > 1 or not destination.is_dense:
        return plan, (destination,)
    return Plan(plan.inputs, plan.steps[:-1]), dense(plan.stages[-2])


def _with_one_table(move: Move) -> Iterator[Move]:
    """Operands lie anywhere, so the steps of two loops over them would not add up."""
    tables = [loop for loop in move.loops if is_table(loop.source)]
    if len(tables) < 2 or move.operation.indexed:
        yield move
        return
    shortest = min(tables, key=lambda loop: loop.extent)
    loops = tuple([loop for loop in move.loops if loop is not shortest])
    for i in range(shortest.extent):
        source = move.source + i * shortest.source
        destination = move.destination + i * shortest.destination
        yield from _with_one_table(Move(loops, source, destination, move.operation))


def first_temporary(plan: Plan) -> int | None:
    """The position of a step that one pass over dense operands cannot reach."""
    try:
        fold(plan, dense(plan.inputs), dense(plan.outputs))
    except NeedsTemporaryError as error:
        return error.position
    return None


def _overlay(operands: Operands, memory: Memory) -> Iterator[tuple[int, int, int, int, Strided]]:
    """Match two groupings of the same arrays.

    Yields the group, the first member and count within it, that member's operand number, and how
    those members lie in memory.
    """
    layouts = iter(memory)
    operand = left = 0
    for number, group in enumerate(operands):
        first = 0
        while first < group.repeat:
            while not left:
                layout = next(layouts)
                left = layout.repeat
            count = min(group.repeat - first, left)
            yield number, first, count, operand, layout
            first, left, operand = first + count, left - count, operand + count


class _Folding:
    """The `Executor` that moves no data, and works out where it would come from."""

    def __init__(self, saturated: tuple[str, ...]) -> None:
        self.saturated = saturated

    def permute(self, parts: Regions, axes: Dims) -> Regions:
        order = (0, *[axis + 1 for axis in axes])
        return [region.permuted(order) for region in parts]

    def reshape(self, parts: Regions, old: Group, dims: Dims) -> Regions:
        before, after = (old.repeat, *old.dims), (old.repeat, *dims)
        return [piece for region in parts for piece in region.reshaped(before, after)]

    def pad(self, parts: Regions, old: Group, dims: Dims, corner: Dims, fill: Fill) -> Regions:
        operation = Operation("fill", old.dtype, old.dtype, fill.item(old.dtype).tobytes())
        inner, outer = (old.repeat, *old.dims), (old.repeat, *dims)
        corner = (0, *corner)
        zeros = (0,) * len(inner)
        padding = []
        for axis in range(1, len(inner)):
            end = corner[axis] + inner[axis]
            for first, length in (0, corner[axis]), (end, outer[axis] - end):
                sizes = (*inner[:axis], length, *outer[axis + 1 :])
                if all(sizes):
                    start = (*corner[:axis], first, *zeros[axis + 1 :])
                    padding.append(Region(0, start, block_loops(sizes, zeros), operation))
            parts = [region.shifted(axis, corner[axis]) for region in parts]
        return parts + padding

    def slice(self, parts: Regions, dims: Dims, corner: Dims) -> Regions:
        for axis, (start, size) in enumerate(zip(corner, dims, strict=True), 1):
            parts = _cut_out(parts, axis, start, size)
        return parts

    def splice(self, parts: Regions, old: Group, axis: int, cycles: Cycles) -> Regions:
        axis += 1
        position, spliced = 0, []
        for cycle in cycles:
            again = (AxisLoop(cycle.times, 0, axis, cycle.period),) if cycle.times > 1 else ()
            place = position
            for start, length, backwards in cycle.runs if cycle.times else ():
                for piece in _cut_out(parts, axis, start, length):
                    piece = piece.flipped(axis, length) if backwards else piece
                    spliced.append(piece._replace(loops=again + piece.loops).shifted(axis, place))
                place += length
            position += cycle.period * cycle.times
        if len(spliced) > max(MOST_REGIONS, len(parts)):
            raise NotStridedError
        return spliced

    def gather(self, parts: Regions, old: Group, axis: int, count: int, indices: Any) -> Regions:
        if not (parts and count):
            return []
        region, *others = parts
        along = [loop for loop in region.loops if loop.axis == axis + 1]
        if others or len(along) > 1:
            raise NotStridedError
        loops = [loop for loop in region.loops if loop.axis != axis + 1]
        if count > 1:
            loops.append(AxisLoop(count, OPERAND, axis + 1, 1))
        indexed = old.dims[axis], along[0].stride if along else 0
        operation = region.operation._replace(indexed=indexed)
        return [region._replace(loops=tuple(loops), operation=operation)]

    def cast(self, parts: Regions, old: Group, dtype: DType) -> Regions:
        def then_cast(first: Operation) -> Operation:
            if first.kind != "fill":
                saturates = dtype.name in self.saturated
                return first._replace(kind="cast", destination=dtype, saturates=saturates)
            value = np.frombuffer(first.constant, old.dtype).astype(dtype)
            return Operation("fill", dtype, dtype, value.tobytes())

        if old.dtype == dtype:
            return parts
        return [region._replace(operation=then_cast(region.operation)) for region in parts]

    def join(self, members: list[Regions], old: Operands, axis: int) -> Regions:
        position, joined = 0, []
        for parts, (dims, _, repeat) in zip(members, old, strict=True):
            length = dims[axis]
            for region in parts:
                # Loops over the group's members become loops along the joined axis.
                loops = tuple(
                    x if x.axis else AxisLoop(x.extent, x.stride, axis + 1, x.step * length)
                    for x in region.loops
                )
                inside = region._replace(start=with_size(region.start, 0, 0), loops=loops)
                joined.append(inside.shifted(axis + 1, position + region.start[0] * length))
            position += length * repeat
        return joined

    def split(self, parts: Regions, old: Group, axis: int, pieces: Pieces) -> list[Regions]:
        position, groups = 0, []
        for length, repeat in pieces:
            total = length * repeat
            group = _cut_out(parts, axis + 1, position, total)
            if repeat > 1:
                # Divide the axis into (repeat, length), and bring the first of these to the front.
                before = 1, *with_size(old.dims, axis, total)
                after = with_size(old.dims, axis, repeat, length)
                order = (axis, *with_size(tuple(range(len(after))), axis))
                group = [
                    part.permuted(order)
                    for whole in group
                    for part in whole.reshaped(before, after)
                ]
            groups.append(group)
            position += total
        return groups

    def encode(self, parts: Regions, old: Group, step: Encoding) -> NoReturn:
        raise NotStridedError


def _cut_out(parts: Regions, axis: int, start: int, length: int) -> Regions:
    return [
        piece.shifted(axis, -start)
        for region in parts
        for piece in region.clipped(axis, start, start + length)
    ]


def _fold_packed(plan: Plan, sources: Memory, destinations: Memory) -> list[Move]:
    """Fold as if the packed ends of the plan held a byte for each element."""
    for position, step in enumerate(plan.steps):
        if isinstance(step, PackBits | UnpackBits):
            (loose,) = plan.stages[position + isinstance(step, UnpackBits)]
            if narrows(step.bits, loose.dtype):
                return _fold_samples(plan, position, loose, sources, destinations)
    first, last = plan.steps[0], plan.steps[-1]
    unpacks = isinstance(first, UnpackBits) and sources == dense(plan.inputs)
    packs = isinstance(last, PackBits) and destinations == dense(plan.outputs)
    middle = Plan(plan.stages[unpacks], plan.steps[unpacks : len(plan.steps) - packs])
    packing = (8 // first.bits if unpacks else 1, 8 // last.bits if packs else 1)  # type: ignore[attr-defined]
    try:
        if not middle.has(Encoding):
            sources = dense(middle.inputs) if unpacks else sources
            moves = fold(middle, sources, dense(middle.outputs) if packs else destinations)
            return [_in_whole_bytes(move, packing) for move in moves]
    except (NeedsTemporaryError, NotStridedError):
        pass
    # Between dense arrays bits can always be packed and unpacked, in a pass of their own.
    position = next(i for i, step in enumerate(plan.steps) if isinstance(step, Encoding))
    raise NeedsTemporaryError(position or int(unpacks or sources == dense(plan.inputs)))


def _fold_samples(
    plan: Plan, position: int, loose: Group, sources: Memory, destinations: Memory
) -> list[Move]:
    """Narrowed integers are packed and unpacked only between dense arrays."""
    sides = (plan.steps[:position], sources), (plan.steps[position + 1 :], destinations)
    for cut, (steps, (layout,)) in enumerate(sides, position):
        if not (layout.is_dense and all([isinstance(step, Reshape) for step in steps])):
            raise NeedsTemporaryError(cut)
    step: Any = plan.steps[position]
    count = loose.dims[0] // samples_per_item(step.bits)
    packs = isinstance(step, PackBits)
    old, new = (loose.dtype, BYTES) if packs else (BYTES, loose.dtype)
    operation = Operation("pack", old, new, packing=(1, 2) if packs else (2, 1), bits=step.bits)
    return [Move((Loop(count, 1, 1),), 0, 0, operation)]


def _in_whole_bytes(move: Move, packing: tuple[int, int]) -> Move:
    if move.operation.kind == "fill":
        _, per_byte = packing
        constant = move.operation.constant * per_byte
        operation = move.operation._replace(constant=constant, packing=(1, per_byte))
    else:
        operation = move.operation._replace(kind="pack", packing=packing)
    loops = move.loops
    for side, count in zip(("source", "destination"), operation.packing, strict=True):
        loops = _with_fields(loops, side, count)
        if getattr(move, side) % count:
            raise NotStridedError
    return move._replace(loops=loops, operation=operation)


def _with_fields(loops: Sequence[Loop], side: str, count: int) -> tuple[Loop, ...]:
    """Split loops so that some, the fields, fill exactly one byte, and the others step by bytes."""
    stride_of = attrgetter(side)
    result, filled = [], 1
    for loop in sorted(loops, key=lambda loop: abs(stride_of(loop))):
        if filled < count:
            extent, source, destination = loop
            inside = int(min(extent, count // filled))
            if stride_of(loop) != filled or extent % inside or count % (filled * inside):
                raise NotStridedError
            filled *= inside
            result.append(Loop(inside, source, destination))
            loop = Loop(extent // inside, source * inside, destination * inside)
        if loop.extent > 1:
            if stride_of(loop) % count:
                raise NotStridedError
            result.append(loop)
    if filled != count:
        raise NotStridedError
    return tuple(result)


def dense(operands: Operands) -> Memory:
    return tuple(map(Strided.dense, operands))
