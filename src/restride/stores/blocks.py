"""Choose the blocks of a copy between stores: within the budget, and with little rereading."""

from collections.abc import Iterator, Sequence
from math import log, prod
from typing import NamedTuple

from restride.moves.blocking import WRITE_BIAS, Box, box_at, grid, long_spans
from restride.native import tuning
from restride.plans.axes import with_size
from restride.plans.operands import Dims
from restride.shapes.tiling import round_up
from restride.stores.regrouping import Regrouping, with_new_axis
from restride.stores.store import Store

LEAST_BUDGET = 1000
"""A smaller one is a number whose unit was forgotten."""
_NEGLIGIBLE = 1.02
"""Costs within this ratio of each other count as equal."""
_SAMPLED_BLOCKS = 6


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
    stores = *sources, destination
    if not any(store.is_buffered for store in stores):
        most = max(1, tuning.MAP_BLOCK // max([store.dtype.itemsize for store in stores]))
        extents = _extents(mapping, sources[0], destination, most)
        return Blocking(extents, slab_items=most, assemblers=1, readers=1)

    is_chunked = any(store.chunks for store in stores)
    itemsize = destination.dtype.itemsize
    source_itemsize = max([store.dtype.itemsize for store in sources])
    unit_items = prod(destination.units or ())
    chunk_bytes = [prod(store.chunks or ()) * store.dtype.itemsize for store in sources]
    least_slab = max(*chunk_bytes, unit_items * itemsize, source_itemsize + itemsize)
    # A library holds about two copies of the chunks that it is decoding or encoding.
    least = max(LEAST_BUDGET, unit_items * itemsize + 2 * least_slab)
    if budget < least:
        raise ValueError(
            f"memory of {budget} bytes is too little; allow at least {least}, "
            "or give a unit as in 256MB"
        )

    def within_budget(assemblers: int, readers: int) -> Blocking | None:
        wanted = tuning.CHUNKED_SLAB if is_chunked else tuning.FLAT_SLAB
        slab = max(least_slab, min(wanted, budget // (12 * assemblers * readers)))
        most = (budget // assemblers - 2 * slab * readers) // itemsize
        if most < unit_items:
            return None
        if is_chunked:
            slab_items = slab // max(source_itemsize, itemsize)
        else:
            # Checking or scaling a flat slab makes temporaries of it, in both types.
            slab_items = slab // (source_itemsize + itemsize)
        extents = _extents(mapping, sources[0], destination, most, slab_items)
        return Blocking(extents, slab_items, assemblers, readers)

    def rereading(blocking: Blocking) -> float:
        return _rereading(mapping, sources[0], destination, blocking.extents)

    for assemblers in range(threads, 0, -1):
        if apart := within_budget(assemblers, readers=1):
            break
    else:
        one_unit = destination.units or (1,) * len(destination.dims)
        apart = Blocking(one_unit, slab_items=1, assemblers=1, readers=1)
    # Where chunks cross, one large block rereads less than several small ones.
    together = within_budget(assemblers=1, readers=threads)
    if together and rereading(together) < tuning.WORTH_SHARING * rereading(apart):
        return together
    return apart


def _extents(
    mapping: Regrouping, source: Store, destination: Store, most: int, slab_items: int = 0
) -> Dims:
    """Of a block of at most `most` items. It grows to reread less, and then for longer spans."""
    dims = destination.dims
    extents = _cheapest_extents(mapping, source, destination, most)
    source_order = _source_order(source, mapping.new_axis)
    sides = [
        (source, mapping.result_order(source_order), WRITE_BIAS),
        (destination, destination.order, 1),
    ]
    flat = [(order, weight) for store, order, weight in sides if _is_flat_file(store)]
    if slab_items:
        # Only a flat file gains from the longest spans, and several blocks must still run at once.
        for_flat = max(4 * slab_items, prod(dims) // tuning.FEWEST_STORE_BLOCKS)
        most = min(most, for_flat if flat else slab_items)
    return tuple(long_spans(dims, flat or [(destination.order, 1)], most, extents))


def _cheapest_extents(mapping: Regrouping, source: Store, destination: Store, most: int) -> Dims:
    """Start from one unit of the destination, and take the best step for as long as one helps."""
    dims = destination.dims
    units = extents = tuple(map(min, destination.units or (1,) * len(dims), dims))

    def merit(grown: Dims) -> float:
        """How much less it costs, for how much larger it is."""
        saved = cost / _cost(mapping, source, destination, grown)
        return log(saved) / log(prod(grown) / prod(extents)) if saved > _NEGLIGIBLE else 0

    while (cost := _cost(mapping, source, destination, extents)) > _NEGLIGIBLE:
        candidates = {grown: merit(grown) for grown in _grown(extents, units, dims, most)}
        if not any(candidates.values()):
            break
        extents = max(candidates, key=candidates.__getitem__)
    return extents


def _grown(extents: Dims, units: Dims, dims: Dims, most: int) -> Iterator[Dims]:
    """Along one axis: by each small multiple or power of two that fits, and by as much as does."""
    for axis, (extent, unit, size) in enumerate(zip(extents, units, dims, strict=True)):
        room = most // (prod(extents) // extent)
        longest = size if room >= size else room - room % unit
        for times in 3, *[2 << n for n in range((longest // extent).bit_length())]:
            if extent < longest:
                yield with_size(extents, axis, min(extent * times, longest))


def _source_order(operand: Store, new_axis: int | None) -> Dims:
    """The axis along which operands are stacked is the outermost."""
    if new_axis is None:
        return operand.order
    return new_axis, *[axis + (axis >= new_axis) for axis in operand.order]


def _is_flat_file(store: Store) -> bool:
    return store.is_on_disk and not store.chunks


def _cost(mapping: Regrouping, source: Store, destination: Store, extents: Dims) -> float:
    """The rereading, plus a charge for short spans where chunks go to a flat file."""
    cost = _rereading(mapping, source, destination, extents)
    if source.chunks and _is_flat_file(destination):
        span = destination.dtype.itemsize
        for axis in reversed(destination.order):
            span *= extents[axis]
            if extents[axis] < destination.dims[axis]:
                return cost + tuning.CALL_BYTES / span
    return cost


def _rereading(mapping: Regrouping, source: Store, destination: Store, extents: Dims) -> float:
    """The items decoded for each one written, judged by a few blocks along the diagonal."""
    dims = destination.dims
    chunks = with_new_axis(source.chunks or (1,) * len(source.dims), mapping.new_axis, 1)
    whole = mapping.needs(Box((0,) * len(dims), dims)).extents
    read = written = 0
    for number in range(_SAMPLED_BLOCKS):
        corner = [
            number * extent % round_up(size, extent)
            for size, extent in zip(dims, extents, strict=True)
        ]
        box = box_at(tuple(corner), dims, extents)
        read += prod(in_whole_chunks(mapping.needs(box), chunks, whole).extents)
        written += prod(box.extents)
    return read / written


def in_whole_chunks(box: Box, chunks: Dims, dims: Dims) -> Box:
    corner = tuple([start - start % chunk for start, chunk in zip(box.corner, chunks, strict=True)])
    sides = zip(box.corner, box.extents, chunks, strict=True)
    extents = [round_up(start % chunk + extent, chunk) for start, extent, chunk in sides]
    return box_at(corner, dims, extents)


def slabs(store: Store, box: Box, chunks: Dims | None, most_items: int) -> Iterator[Box]:
    """Cut a box of the store between its chunks, into parts with long spans."""
    chunks = chunks or (1,) * len(store.dims)
    whole = in_whole_chunks(box, chunks, store.dims)
    least = tuple(map(min, chunks, whole.extents))
    extents = long_spans(whole.extents, [(store.order, 1)], most_items, least)
    for part in grid(whole.extents, extents, store.order):
        if slab := part.moved_by(whole.corner).overlap(box):
            yield slab
