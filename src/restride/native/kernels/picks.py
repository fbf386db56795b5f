"""Short slices, each from where one of the call's indices says."""

from collections.abc import Iterator
from typing import Any

from restride.moves.moves import LINE, Loop, split_address
from restride.native import tuning
from restride.native.arrangement import Arrangement, Kernel, Nest, in_rows
from restride.native.codegen.conversions import Conversion
from restride.native.codegen.ir import WORD_BYTES, Function, Value, Words
from restride.native.kernels.items import UNROLL, convert_items, copy_item, item_sizes
from restride.native.runtime.blocks import sides
from restride.native.runtime.frame import Frame
from restride.native.runtime.indices import Indices


def picked_items(slices: Nest, over_indices: Loop, is_far: bool) -> Arrangement:
    """Run along the indices. `slices` has the move's other loops."""
    along = Loop(over_indices.extent, 0, over_indices.destination)
    is_row = slices.has_rows and slices.inner.destination < along.destination
    count = slices.inner.extent if is_row else 1
    is_contiguous = along.destination == count * slices.new_item
    choices: dict[str, Any]
    if slices.casts and not is_contiguous:
        kernel, item = CONVERTED_PICKS, slices.item
        others = slices.loops
        choices = {"conversion": slices.conversion}
    else:
        kernel, item = PICKS, count * slices.item
        others = slices.others if is_row else slices.loops
        choices = item_sizes(item)
    others = [loop for loop in others if loop.extent > 1]
    arranged = in_rows(kernel, {**choices, "far": is_far}, slices.move, item, along, others)
    step, _ = split_address(over_indices.source)
    return arranged._replace(contiguous=is_contiguous, details=step)


def picks(k: Function, call: Value, *, grain: int, exact: bool, far: bool) -> None:
    frame = Frame(k, call)
    size = frame.move.item
    for source, destination in _each_pick(k, frame, far, UNROLL if grain < LINE else 1):
        copy_item(k, source, destination, size, grain, exact)


def converted_picks(k: Function, call: Value, *, conversion: Conversion, far: bool) -> None:
    frame = Frame(k, call)
    convert_items(frame, _each_pick(k, frame, far, 1), conversion)


def _each_pick(k: Function, frame: Frame, far: bool, unroll: int) -> Iterator[tuple[Value, Value]]:
    """Slices that are `far` come from memory, and are prefetched."""
    move, step = frame.move, frame.call.destination_step
    indices, item = Indices(k, move, frame.block.bindings), move.item
    batch, most_ahead = tuning.PICK_BATCH, tuning.MOST_PICKS_AHEAD if far else 0
    offsets = Words(k.stack((batch + most_ahead) * WORD_BYTES))
    lead = k.minimum(k.constant(tuning.PICK_AHEAD) // (item + LINE) + 1, most_ahead)
    for start in k.range(0, frame.count, batch):
        count = k.minimum(frame.count - start, batch)
        first = frame.origin + start
        listed = k.minimum(count + lead, sides(move)[0].total - first)
        indices.list_offsets(frame.block.pick + first * move.details, move.details, listed, offsets)
        for row in frame.rows():
            source = frame.source(row)
            destination = k.variable(frame.destination(row) + start * step)
            for number in k.unrolled(count, unroll):
                if far:
                    later = source + offsets[k.minimum(number + lead, listed - 1)]
                    for line in k.range(later & -LINE, later + item, LINE):
                        k.prefetch(line)
                yield source + offsets[number], destination.value
                destination.value += step


PICKS = Kernel(picks, starts_slowly=True)
CONVERTED_PICKS = Kernel(converted_picks)
