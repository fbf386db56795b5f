"""A `take` within short rows, such as some channels of each pixel: several rows to a vector."""

from restride.moves.moves import Loop, is_table, split_address
from restride.native.arrangement import Arrangement, Kernel, Nest, in_rows
from restride.native.codegen.ir import BYTE, Function, Value, Words, integer, vector
from restride.native.codegen.python import c_call
from restride.native.codegen.targets import Lookup
from restride.native.runtime.frame import Frame
from restride.native.runtime.indices import Indices


def picked_channels(
    slices: Nest, over_indices: Loop, length: int, stride: int
) -> Arrangement | None:
    """`slices` has the move's other loops. None unless a row of either side fits a vector."""
    is_row = slices.has_rows and slices.inner.destination < over_indices.destination
    wide = slices.widened if is_row and slices.others else slices
    rows, *others = wide.loops
    if over_indices.destination != wide.new_item or is_table(rows.source):
        return None
    reach, cell = (length - 1) * stride + wide.item, over_indices.extent * wide.item
    is_dense = rows.destination == over_indices.extent * wide.new_item
    if not (is_dense and stride > 0 and reach <= rows.source):
        return None
    for lookup in slices.target.lookups:
        fits = rows.source <= lookup.width and cell <= lookup.width <= rows.extent
        if fits and not any([size % lookup.lane for size in (wide.item, stride, rows.source)]):
            step, _ = split_address(over_indices.source)
            arranged = in_rows(CHANNELS, {"lookup": lookup}, slices.move, cell, rows, others)
            return arranged._replace(details=step, words=[wide.item, reach])
    return None


def channels(k: Function, call: Value, *, lookup: Lookup) -> None:
    """Each item along is a cell of the result, which comes from one short row of the source."""
    frame = Frame(k, call)
    move, width = frame.move, lookup.width
    cell, pitch = move.item, move.source_step
    reach = Words(move.address + move.steps)[1]
    together = k.constant(width) // k.maximum(cell, pitch)
    lanes = _lanes(frame, lookup, together)

    def shuffle(source: Value, destination: Value) -> None:
        window = k.load(source, lanes.type)
        k.store(k.call(lookup.intrinsic, window, lanes, returns=lanes.type), destination)

    # The last vectors would pass the end of one side, so they go by way of a buffer.
    spare = k.maximum((pitch - reach + width - 1) // pitch, k.constant(width - 1) // cell)
    whole = (k.maximum(frame.count - spare, 0) + together - 1) // together * together
    buffer = k.stack(width)
    for row in frame.rows():
        source, destination = frame.source(row) + frame.origin * pitch, frame.destination(row)
        for first in k.range(0, whole, together):
            shuffle(source + first * pitch, destination + first * cell)
        for first in k.range(whole, frame.count, together):
            count = k.minimum(frame.count - first, together)
            c_call(k, "memcpy", buffer, source + first * pitch, (count - 1) * pitch + reach)
            shuffle(buffer, buffer)
            c_call(k, "memcpy", destination + first * cell, buffer, count * cell)


def _lanes(frame: Frame, lookup: Lookup, together: Value) -> Value:
    """For each lane of so many cells, the lane of their rows that it comes from."""
    k, move, lane = frame.k, frame.move, lookup.lane
    size, kind = Words(move.address + move.steps)[0], integer(lane)
    indices = Indices(k, move, frame.block.bindings)
    table = k.stack(lookup.width)
    k.store(k.constant(0, vector(BYTE, lookup.width)), table)
    position = k.variable(frame.block.pick)
    for start in k.range(0, move.item, size):
        offset = indices.offset(position.value)
        position.value += move.details
        for row in k.range(0, together):
            for part in k.range(0, size, lane):
                origin = (row * move.source_step + offset + part) // lane
                k.store(origin.convert("trunc", kind), table + row * move.item + start + part)
    return k.load(table, vector(kind, lookup.width // lane))


CHANNELS = Kernel(channels, starts_slowly=True)
