"""Copy between stores a block at a time, reading no more of a file twice than the budget forces.

The kernels' own order suits caches. On a file it would touch a few lines of every page, and come
back for the rest after the page had been dropped.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from math import prod
from time import monotonic
from typing import Any, NamedTuple, TypeVar

import numpy as np

from restride.moves.blocking import Box, grid
from restride.native import tuning
from restride.plans.axes import with_size
from restride.plans.scaling import Scaling
from restride.settings import config, current_settings, thread_count
from restride.stores.blocks import blocking_for, in_whole_chunks, slabs
from restride.stores.regrouping import Regrouping, with_new_axis
from restride.stores.store import Array, Store
from restride.threads import Team, import_late

Copier = Callable[[Array, Array, Scaling | None], object]
"""Takes values and a place of the same shape, and casts the values into the place."""
Task = TypeVar("Task")


class _Slab(NamedTuple):
    store: Store
    in_store: Box
    in_source: Box


class BlockedCopy:
    """Making one reads nothing, and raises if the budget of `config(memory=)` is too small."""

    def __init__(self, mapping: Regrouping, sources: Sequence[Store], destination: Store) -> None:
        self._mapping = mapping
        self._sources = sources
        self._destination = destination
        settings = current_settings()
        # Even one CPU can move a block while the disk takes another, unless it was told not to.
        threads = settings.threads or max(2, thread_count())
        self._blocking = blocking_for(mapping, sources, destination, settings.memory, threads)

    def run(
        self,
        copy: Copier,
        scaling: Scaling | None = None,
        *,
        inspect: Callable[[Box, Array], None] | None = None,
        **progress: Any,
    ) -> None:
        """`inspect` sees each slab that is read, and may raise. The rest is for `tqdm`."""
        mapping, destination, blocking = self._mapping, self._destination, self._blocking
        factors = [x if x is None else np.broadcast_to(x, destination.dims) for x in scaling or ()]

        def assemble(box: Box) -> None:
            block = destination.block(box)
            block_factors = [x if x is None else box.of(x) for x in factors]
            places = list(mapping.result.views(box, block, *block_factors))
            _share(partial(fill_in, places), self._slabs(box), blocking.readers)

            def write(part: Box) -> None:
                destination.write(part, part.relative_to(box).of(block))

            most = blocking.slab_items if destination.units else prod(box.extents)
            _share(write, slabs(destination, box, destination.units, most), blocking.readers)
            bar.update(block.nbytes)

        def fill_in(places: list[tuple[Box, list[Any]]], slab: _Slab) -> None:
            values = slab.store.read(slab.in_store)
            if inspect:
                inspect(slab.in_store, values)
            values = values.reshape(slab.in_source.extents)
            for held, (view,) in mapping.source.views(slab.in_source, values):
                for fine, (place, *place_factors) in places:
                    if common := mapping.in_source(fine).overlap(held):
                        part = mapping.in_result(common, fine).relative_to(fine)
                        moved = mapping.arranged(common.relative_to(held).of(view))
                        moved = np.broadcast_to(moved, part.extents)
                        copy(moved, part.of(place), _scaling_of(part, place_factors))

        total = prod(destination.dims) * destination.dtype.itemsize
        keywords = {"disable": None, "delay": tuning.PROGRESS_AFTER, **progress}
        bar = import_late("tqdm").tqdm(total=total, unit="B", unit_scale=True, **keywords)
        is_shared = blocking.assemblers * blocking.readers > 1
        with bar, config(threads=1) if is_shared else nullcontext():
            _share(assemble, self._blocks(), blocking.assemblers)

    def explain(self) -> list[str]:
        blocking = self._blocking
        boxes = list(self._blocks())
        decoded = sum(_decoded_items(slab) for box in boxes for slab in self._slabs(box))
        threads = blocking.assemblers * blocking.readers
        times = decoded / sum([prod(source.dims) for source in self._sources])
        could_be_less = times > 1.5 and blocking.extents != self._destination.dims
        advice = "; more memory would lower that" if could_be_less else ""
        return [
            f"in blocks, within {current_settings().memory:,} bytes of memory",
            f"  blocks: {len(boxes)}, of {blocking.extents}; threads: {threads}",
            f"  reads the input {times:.3g} times{advice}",
        ]

    def _blocks(self) -> Iterator[Box]:
        return grid(self._destination.dims, self._blocking.extents, self._destination.order)

    def _slabs(self, box: Box) -> Iterator[_Slab]:
        """Those that hold any items of this box of the result."""
        mapping, new_axis = self._mapping, self._mapping.new_axis
        wanted = [mapping.in_source(fine) for fine in mapping.result.fine_boxes(box)]
        needed = mapping.needs(box)
        for source, window in zip(self._sources, mapping.windows, strict=True):
            if not (part := needed.overlap(window)):
                continue
            part = part.relative_to(window)
            if new_axis is not None:
                part = Box(with_size(part.corner, new_axis), with_size(part.extents, new_axis))
            most = self._blocking.slab_items if source.is_buffered else prod(part.extents)
            for slab in slabs(source, part, source.chunks, most):
                corner = with_new_axis(slab.corner, new_axis, 0)
                extents = with_new_axis(slab.extents, new_axis, 1)
                placed = Box(corner, extents).moved_by(window.corner)
                held = mapping.source.fine_boxes(placed)
                if any(fine.overlap(other) for fine in held for other in wanted):
                    yield _Slab(source, slab, placed)


def _decoded_items(slab: _Slab) -> int:
    dims = slab.store.dims
    return prod(in_whole_chunks(slab.in_store, slab.store.chunks or (1,) * len(dims), dims).extents)


def _scaling_of(part: Box, factors: list[Any]) -> Scaling | None:
    if not factors:
        return None
    return Scaling(*[x if x is None else _without_repeats(part.of(x)) for x in factors])


def _without_repeats(x: Array) -> Array:
    return x[(*[slice(None) if stride else slice(1) for stride in x.strides], ...)]


def _share(function: Callable[[Task], object], tasks: Iterable[Task], threads: int) -> None:
    """A `Team` defers signals, so it works in short rounds. The first error stops them all."""
    if threads == 1:
        for task in tasks:
            function(task)
        return
    left = deque(tasks)

    def work(until: float) -> None:
        while monotonic() < until:
            try:
                task = left.popleft()
            except IndexError:
                return
            try:
                function(task)
            except BaseException:
                left.clear()
                raise

    while left:
        one_round = partial(work, until=monotonic() + tuning.STORE_ROUND)
        Team(*[one_round] * min(threads, len(left))).run()
