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
from typing import Any, TypeVar

import numpy as np

from restride.moves.blocking import Box, grid
from restride.native import tuning
from restride.plans.axes import with_size
from restride.plans.scaling import Scaling
from restride.settings import config, current_settings, thread_count
from restride.stores.blocks import blocking_for, in_whole_chunks, slabs
from restride.stores.regrouping import Regrouping
from restride.stores.store import Array, Store
from restride.threads import Team, import_late

Copier = Callable[[Array, Array, Scaling | None], object]
"""Casts the values into the place, which has their shape."""
Task = TypeVar("Task")


class BlockedCopy:
    """Making one reads nothing, and raises if the budget of `config(memory=)` is too small."""

    def __init__(self, mapping: Regrouping, sources: Sequence[Store], destination: Store) -> None:
        self._mapping, self._sources, self._destination = mapping, sources, destination
        # Even one CPU can move a block while the disk takes another, unless it was told not to.
        threads = current_settings().threads or max(2, thread_count())
        self._blocking = blocking_for(
            mapping, sources, destination, current_settings().memory, threads
        )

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
            arrays = block, *[None if x is None else box.of(x) for x in factors]
            places = list(zip(*[mapping.result.views(box, x) for x in arrays], strict=True))
            _share(partial(fill_in, places), self._slabs(box), blocking.readers)
            most = blocking.slab_items if destination.units else prod(box.extents)
            parts = slabs(destination, box, destination.units, most)
            _share(
                lambda part: destination.write(part, part.relative_to(box).of(block)),
                parts,
                blocking.readers,
            )
            bar.update(block.nbytes)

        def fill_in(places: list[Any], task: tuple[Store, Box, Box]) -> None:
            source, slab, placed = task
            values = source.read(slab)
            if inspect:
                inspect(slab, values)
            for held, view in mapping.source.views(placed, values.reshape(placed.extents)):
                for (fine, place), *others in places:
                    if common := mapping.in_source(fine).overlap(held):
                        part = mapping.in_result(common, fine).relative_to(fine)
                        moved = mapping.arranged(common.relative_to(held).of(view))
                        own = [x if x is None else _without_repeats(part.of(x)) for _, x in others]
                        copy(
                            np.broadcast_to(moved, part.extents),
                            part.of(place),
                            Scaling(*own) if own else None,
                        )

        total = prod(destination.dims) * destination.dtype.itemsize
        keywords = {"disable": None, "delay": tuning.PROGRESS_AFTER, **progress}
        bar = import_late("tqdm").tqdm(total=total, unit="B", unit_scale=True, **keywords)
        is_shared = blocking.assemblers * blocking.readers > 1
        with bar, config(threads=1) if is_shared else nullcontext():
            _share(assemble, self._blocks(), blocking.assemblers)

    def explain(self) -> list[str]:
        blocking, dims, boxes = self._blocking, self._destination.dims, list(self._blocks())
        decoded = sum(
            prod(
                in_whole_chunks(slab, source.chunks or (1,) * len(source.dims), source.dims).extents
            )
            for box in boxes
            for source, slab, _ in self._slabs(box)
        )
        threads = blocking.assemblers * blocking.readers
        times = decoded / sum([prod(source.dims) for source in self._sources])
        advice = (
            "; more memory would lower that" if times > 1.5 and blocking.extents != dims else ""
        )
        return [
            f"in blocks, within {current_settings().memory:,} bytes of memory",
            f"  blocks: {len(boxes)}, of {blocking.extents}; threads: {threads}",
            f"  reads the input {times:.3g} times{advice}",
        ]

    def _blocks(self) -> Iterator[Box]:
        return grid(self._destination.dims, self._blocking.extents, self._destination.order)

    def _slabs(self, box: Box) -> Iterator[tuple[Store, Box, Box]]:
        """Those that hold any of the box's items: each in its operand, and in the source."""
        mapping, new_axis = self._mapping, self._mapping.new_axis
        wanted = [mapping.in_source(fine) for fine, _ in mapping.result.views(box, None)]
        needed = mapping.needs(box)
        for source, window in zip(self._sources, mapping.windows, strict=True):
            if not (part := needed.overlap(window)):
                continue
            part = part.relative_to(window)
            if new_axis is not None:
                part = Box(*[with_size(side, new_axis) for side in part])
            most = self._blocking.slab_items if source.is_buffered else prod(part.extents)
            for slab in slabs(source, part, source.chunks, most):
                placed = slab
                if new_axis is not None:
                    placed = Box(
                        *[(*side[:new_axis], n, *side[new_axis:]) for n, side in enumerate(slab)]
                    )
                placed = placed.moved_by(window.corner)
                held = [fine for fine, _ in mapping.source.views(placed, None)]
                if any(fine.overlap(other) for fine in held for other in wanted):
                    yield source, slab, placed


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
        Team(*[partial(work, monotonic() + tuning.STORE_ROUND)] * min(threads, len(left))).run()
