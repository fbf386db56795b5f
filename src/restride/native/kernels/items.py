"""Kernels that take one item at a time: any size, any strides."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from restride.moves.moves import LINE, OPERAND, Loop, is_table, split_address
from restride.moves.symbols import size_class
from restride.native import tuning
from restride.native.arrangement import Arrangement, Kernel, Nest, floor_power, in_rows
from restride.native.codegen.conversions import Conversion, load_converted
from restride.native.codegen.ir import Function, Value
from restride.native.runtime.blocks import sides
from restride.native.runtime.factors import Factors
from restride.native.runtime.frame import Frame, copy_bytes, copy_covering
from restride.native.runtime.indices import Indices

UNROLL = 4
Reads = Literal["steps", "table", "indices", "far indices"]
"""Where the items along a row lie. Far indices pick from memory, so their items are prefetched."""


def items(k: Function, call: Value, *, grain: int, exact: bool, reads: Reads) -> None:
    """Copy items of `grain` bytes or, unless `exact`, of any size up to the next grain."""
    frame = Frame(k, call)
    size = frame.move.item
    for source, destination in _each_item(k, frame, reads, UNROLL if grain < LINE else 1):
        if exact:
            copy_bytes(k, source, destination, grain)
        else:
            copy_covering(k, source, destination, size, grain)


def converted_items(k: Function, call: Value, *, conversion: Conversion, reads: Reads) -> None:
    """Cast into a destination whose spans are too short for vectors."""
    frame = Frame(k, call)
    for source, destination in _each_item(k, frame, reads, 1):
        factors = None
        if conversion.working:
            factors = Factors(k, frame.block.bindings, destination, conversion, 1).load(1)
        k.store(load_converted(k, source, 1, conversion, factors), destination)


def _each_item(
    k: Function, frame: Frame, reads: Reads, unroll: int
) -> Iterator[tuple[Value, Value]]:
    address_of, destination_step = _addressing(k, frame, reads), frame.call.destination_step
    unrolled = frame.count & -unroll
    for row in frame.rows():
        source, destination = frame.source(row), k.variable(frame.destination(row))
        passes = {unroll: (0, unrolled), 1: (unrolled if unroll > 1 else 0, frame.count)}
        for count, (start, stop) in passes.items():
            for first in k.range(start, stop, count):
                for index in range(count):
                    yield address_of(source, first + index), destination.value
                    destination.value += destination_step


def _addressing(k: Function, frame: Frame, reads: Reads) -> Callable[[Value, Value], Value]:
    """A function from a row's source and an item's number within the call to its address."""
    move = frame.move
    if reads == "table":
        return lambda source, number: source + frame.along_offsets[number]
    if reads == "steps":
        step = move.source_step
        start = frame.origin * step
        return lambda source, number: source + start + number * step

    indices, step = Indices(k, move, frame.block.bindings), move.details
    first, item = frame.block.pick + frame.origin * step, move.item
    lead, last = (
        k.constant(tuning.PICK_AHEAD) // (item + LINE) + 1,
        sides(move)[0].total - 1 - frame.origin,
    )

    def picked(source: Value, number: Value) -> Value:
        if reads == "far indices":
            later = source + indices.offset(first + k.minimum(number + lead, last) * step)
            for line in k.range(later & -LINE, later + item, LINE):
                k.prefetch(line)
        return source + indices.offset(first + number * step)

    return picked


def picked_items(slices: Nest, over_indices: Loop, is_far: bool) -> Arrangement:
    """Run along the indices. `slices` has the move's other loops."""
    reads: Reads = "far indices" if is_far else "indices"
    along = Loop(over_indices.extent, 0, over_indices.destination)
    is_row = slices.has_rows and slices.inner.destination < along.destination
    count = slices.inner.extent if is_row else 1
    is_contiguous = along.destination == count * slices.new_item
    choices: dict[str, Any] = {"conversion": slices.conversion}
    if slices.casts and not is_contiguous:
        kernel, item, others = CONVERTED_ITEMS, slices.item, slices.loops
    else:
        kernel, item, others = ITEMS, count * slices.item, slices.loops[is_row:]
        choices = _sizes(item)
    others = [loop for loop in others if loop.extent > 1]
    arranged = in_rows(kernel, {**choices, "reads": reads}, slices.move, item, along, others)
    step, _ = split_address(over_indices.source)
    return arranged._replace(contiguous=is_contiguous, details=step)


def _sizes(item: int) -> dict[str, Any]:
    grain = floor_power(item, LINE)
    return {"grain": grain, "exact": grain == item}


def _offer_items(nest: Nest) -> Iterator[Arrangement]:
    nest = nest.widened
    choices = _sizes(nest.item)
    if nest.filled == nest.new_item:
        yield _scattered(ITEMS, choices, nest)
        return
    source, destination, along, across, rest = nest.crossed
    cost = (3 if choices["exact"] else 5) / size_class(nest.item, LINE)
    if len(along) == 1 and not across and not is_table(along[0].source):
        strided = in_rows(
            ITEMS, {**choices, "reads": "steps"}, nest.move, nest.item, along[0], rest
        )
        yield strided._replace(cost=cost)
    else:
        fields = source, destination, nest.item, along, across, rest
        yield Arrangement(
            ITEMS, {**choices, "reads": "table"}, *fields, cost=cost + nest.row_cost(along)
        )


def _offer_converted_items(nest: Nest) -> Iterator[Arrangement]:
    if nest.casts and nest.filled < LINE:
        yield _scattered(CONVERTED_ITEMS, {"conversion": nest.conversion}, nest)


def _scattered(kernel: Kernel, choices: dict[str, Any], nest: Nest) -> Arrangement:
    """For a destination with gaps between its items."""
    inner = next((loop for loop in nest.loops[:3] if loop.extent >= 8), nest.inner)
    if is_table(inner.destination):
        inner = Loop(1, 0, nest.item)
    others = [loop for loop in nest.loops if loop is not inner]
    # Tile around the source's innermost loop, or each of its lines is fetched for one item.
    others.sort(key=lambda loop: min(abs(loop.source) or OPERAND, loop.destination))
    tabled = is_table(inner.source)
    choices = {**choices, "reads": "table" if tabled else "steps"}
    rows = in_rows(kernel, choices, nest.move, nest.item, inner, others)
    return rows._replace(contiguous=False, strands=() if tabled else rows.strands)


ITEMS = Kernel(items, _offer_items)
CONVERTED_ITEMS = Kernel(converted_items, _offer_converted_items)
