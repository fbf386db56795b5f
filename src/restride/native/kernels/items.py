"""Kernels that take one item at a time: any size, any strides."""

from collections.abc import Iterator
from typing import Any

from restride.moves.moves import LINE, OPERAND, Loop, is_table
from restride.moves.symbols import smaller
from restride.native.arrangement import Arrangement, Kernel, Nest, cost_of, floor_power, in_rows
from restride.native.codegen.conversions import Conversion, load_converted
from restride.native.codegen.ir import Function, Value
from restride.native.runtime.factors import ItemFactors
from restride.native.runtime.frame import Frame, copy_bytes, copy_covering

UNROLL = 4


def items(k: Function, call: Value, *, grain: int, exact: bool, tabled: bool) -> None:
    """Copy items of `grain` bytes or, unless `exact`, of any size up to the next grain."""
    frame = Frame(k, call)
    size = frame.move.item
    for source, destination in _each_item(k, frame, tabled, UNROLL if grain < LINE else 1):
        copy_item(k, source, destination, size, grain, exact)


def copy_item(
    k: Function, source: Value, destination: Value, size: Value, grain: int, exact: bool
) -> None:
    if exact:
        copy_bytes(k, source, destination, grain)
    else:
        copy_covering(k, source, destination, size, grain)


def item_sizes(item: int) -> dict[str, Any]:
    grain = floor_power(item, LINE)
    return {"grain": grain, "exact": grain == item}


def converted_items(k: Function, call: Value, *, conversion: Conversion, tabled: bool) -> None:
    """Cast into a destination whose spans are too short for vectors."""
    frame = Frame(k, call)
    convert_items(frame, _each_item(k, frame, tabled, 1), conversion)


def convert_items(
    frame: Frame, each: Iterator[tuple[Value, Value]], conversion: Conversion
) -> None:
    k = frame.k
    factors = None
    if conversion.working:
        factors = ItemFactors(k, frame.block.bindings, frame.call.destination_step, conversion)
    for source, destination in each:
        found = factors.at(destination) if factors else None
        k.store(load_converted(k, source, 1, conversion, found), destination)


def _each_item(
    k: Function, frame: Frame, tabled: bool, unroll: int
) -> Iterator[tuple[Value, Value]]:
    source_step, destination_step = frame.move.source_step, frame.call.destination_step
    for row in frame.rows():
        source = k.variable(frame.source(row) + (0 if tabled else frame.origin * source_step))
        destination = k.variable(frame.destination(row))
        for number in k.unrolled(frame.count, unroll):
            if tabled:
                yield source.value + frame.along_offsets[number], destination.value
            else:
                yield source.value, destination.value
                source.value += source_step
            destination.value += destination_step


def _offer_items(nest: Nest) -> Iterator[Arrangement]:
    nest = nest.widened
    choices = item_sizes(nest.item)
    if nest.span == nest.new_item:
        yield _scattered(ITEMS, choices, nest)
        return
    source, destination, along, across, rest = nest.crossed
    cost = cost_of(3 if choices["exact"] else 5, smaller(nest.item, LINE))
    if len(along) == 1 and not across and not is_table(along[0].source):
        strided = in_rows(ITEMS, {**choices, "tabled": False}, nest.move, nest.item, along[0], rest)
        yield strided._replace(cost=cost)
    else:
        choices = {**choices, "tabled": True}
        cost += nest.row_cost(along)
        yield Arrangement(
            ITEMS, choices, source, destination, nest.item, along, across, rest, cost=cost
        )


def _offer_converted_items(nest: Nest) -> Iterator[Arrangement]:
    if nest.casts and nest.span < LINE:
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
    rows = in_rows(kernel, {**choices, "tabled": tabled}, nest.move, nest.item, inner, others)
    return rows._replace(contiguous=False, strands=() if tabled else rows.strands)


ITEMS = Kernel(items, _offer_items)
CONVERTED_ITEMS = Kernel(converted_items, _offer_converted_items)
