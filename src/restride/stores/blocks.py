"""Choose the blocks of a copy between stores: within the budget, and with little rereading."""

from collections.abc import Iterator, Sequence
from math import log, prod
from typing import NamedTuple

from restride.moves.blocking import WRITE_BIAS, Box, box_at, grid, long_spans
from restride.native import tuning
from restride.plans.axes import with_size
from restride.plans.operands import Dims
from restride.stores.regrouping import Regrouping
from restride.stores.store import Store

LEAST_BUDGET = 1000
"""A smaller one is a number whose unit was forgotten."""


class Blocking(NamedTuple):
    extents: Dims
    """Of a block of the result, which is whole units of its store."""
    slab_items: int
    """About the most that is read or written in one call of a library."""
    assemblers: int
    """How many blocks are under way at once."""
    readers: int
    """How many threads share the slabs of each."""


def blocking_for(
    mapping: Regrouping, sources: Sequence[Store], destination: Store, budget: int, threads: int
) -> Blocking:
    if not any(store.is_buffered for store in (*sources, destination)):
        most = tuning.MAP_BLOCK // max([store.dtype.itemsize for store in (*sources, destination)])
        return Blocking(_extents(mapping, sources, destination, max(1, most)), max(1, most), 1, 1)

    item, unit = destination.dtype.itemsize, prod(destination.units or ())
    widest = max([store.dtype.itemsize for store in sources])
    # A library holds about two copies of the chunks that it is decoding or encoding.
    chunk = max(
        unit * item, *[prod(store.chunks or ()) * store.dtype.itemsize for store in sources]
    )
    if budget < (least := max(LEAST_BUDGET, unit * item + 2 * max(chunk, widest + item))):
        raise ValueError(
            f"memory of {budget} bytes is too little; allow at least {least}, "
            "or give a unit as in 256MB"
        )

    def within_budget(assemblers: int, readers: int) -> Blocking | None:
        is_chunked = any(store.chunks for store in (*sources, destination))
        wanted = tuning.CHUNKED_SLAB if is_chunked else tuning.FLAT_SLAB
        slab = max(chunk, widest + item, min(wanted, budget // (12 * assemblers * readers)))
        most = (budget // assemblers - 2 * slab * readers) // item
        if most < unit:
            return None
        # Checking or scaling a flat slab makes temporaries of it, in both types.
        slab_items = slab // (max(widest, item) if is_chunked else widest + item)
        extents = _extents(mapping, sources, destination, most, slab_items)
        return Blocking(extents, slab_items, assemblers, readers)

    apart = next(filter(None, (within_budget(count, 1) for count in range(threads, 0, -1))), None)
    apart = apart or Blocking(destination.units or (1,) * len(destination.dims), 1, 1, 1)
    # Where chunks cross, one large block rereads less than several small ones.
    if together := within_budget(1, threads):
        ways = (
            _rereading(mapping, sources[0], destination, way.extents) for way in (together, apart)
        )
        if next(ways) < tuning.WORTH_SHARING * next(ways):
            return together
    return apart


def _extents(
    mapping: Regrouping, sources: Sequence[Store], destination: Store, most: int, enough: int = 0
) -> Dims:
    dims, source = destination.dims, sources[0]
    units = extents = tuple(map(min, destination.units or (1,) * len(dims), dims))

    def merit(grown: Dims) -> float:
        """How much less it costs, for how much larger it is."""
        saved = now / _cost(mapping, source, destination, grown)
        return log(saved) / log(prod(grown) / prod(extents)) if saved > 1.02 else 0

    while (now := _cost(mapping, source, destination, extents)) > 1.02:
        candidates = {grown: merit(grown) for grown in _grown(extents, units, dims, most)}
        if not any(candidates.values()):
            break
        extents = max(candidates, key=candidates.__getitem__)

    order = _with_new_axis(source.order, mapping.new_axis)
    sides = [(mapping.result_order(order), WRITE_BIAS, source), (destination.order, 1, destination)]
    flat = [
        (axes, weight) for axes, weight, store in sides if store.is_on_disk and not store.chunks
    ]
    # Only a flat file gains from spans as long as can be. Even so, several blocks must overlap.
    if enough:
        most = min(
            most, max(4 * enough, prod(dims) // tuning.FEWEST_STORE_BLOCKS) if flat else enough
        )
    return tuple(long_spans(dims, flat or [(destination.order, 1)], most, extents))


def _grown(extents: Dims, units: Dims, dims: Dims, most: int) -> Iterator[Dims]:
    """Along one axis: by each small multiple or power of two that fits, and by as much as does."""
    for axis, (extent, unit, size) in enumerate(zip(extents, units, dims, strict=True)):
        room = most // (prod(extents) // extent)
        longest = size if room >= size else room - room % unit
        for times in 3, *[2 << n for n in range((longest // extent).bit_length())]:
            if extent < longest:
                yield with_size(extents, axis, min(extent * times, longest))


def _with_new_axis(order: Dims, new_axis: int | None) -> list[int]:
    return (
        list(order)
        if new_axis is None
        else [new_axis, *[axis + (axis >= new_axis) for axis in order]]
    )


def _cost(mapping: Regrouping, source: Store, destination: Store, extents: Dims) -> float:
    """Sparing a chunk a second reading must not cut the spans of a flat file to a few bytes."""
    cost = _rereading(mapping, source, destination, extents)
    if source.chunks and destination.is_on_disk and not destination.chunks:
        span = destination.dtype.itemsize
        for axis in reversed(destination.order):
            span *= extents[axis]
            if extents[axis] < destination.dims[axis]:
                return cost + tuning.CALL_BYTES / span
    return cost


def _rereading(mapping: Regrouping, source: Store, destination: Store, extents: Dims) -> float:
    """The items decoded for each one written, judged by a few blocks along the diagonal."""
    dims, chunks = destination.dims, source.chunks or (1,) * len(source.dims)
    if mapping.new_axis is not None:
        chunks = (*chunks[: mapping.new_axis], 1, *chunks[mapping.new_axis :])
    whole, read, written = mapping.needs(Box((0,) * len(dims), dims)).extents, 0, 0
    for number in range(6):
        corner = [
            number * extent % (-(-size // extent) * extent)
            for size, extent in zip(dims, extents, strict=True)
        ]
        box = box_at(tuple(corner), dims, extents)
        read += prod(in_whole_chunks(mapping.needs(box), chunks, whole).extents)
        written += prod(box.extents)
    return read / written


def in_whole_chunks(box: Box, chunks: Dims, dims: Dims) -> Box:
    corner = tuple([start - start % chunk for start, chunk in zip(box.corner, chunks, strict=True)])
    sides = zip(corner, *box, chunks, strict=True)
    return box_at(
        corner, dims, [-((first - start - n) // chunk) * chunk for first, start, n, chunk in sides]
    )


def slabs(store: Store, box: Box, chunks: Dims | None, most_items: int) -> Iterator[Box]:
    """Cut a box of the store between its chunks, into parts with long spans."""
    chunks = chunks or (1,) * len(store.dims)
    whole = in_whole_chunks(box, chunks, store.dims)
    least = tuple(map(min, chunks, whole.extents))
    extents = long_spans(whole.extents, [(store.order, 1)], most_items, least)
    for part in grid(whole.extents, extents, store.order):
        if slab := part.moved_by(whole.corner).overlap(box):
            yield slab
