"""Arrays of zarr, in format 2 or 3."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from restride.moves.blocking import Box
from restride.stores.store import Array, Home, Store
from restride.threads import import_late

_PROBES = 0, 0.3, 0.5, 0.8
"""Where along a chunk's diagonal to look for an item other than the fill value."""


class ZarrStore(Store):
    def __init__(self, array: Any) -> None:
        axes = tuple(range(array.ndim))
        super().__init__(array.shape, array.dtype, axes[::-1] if array.order == "F" else axes)
        self.array = array
        self.chunks = array.chunks
        self.units = array.shards or array.chunks
        self._unchecked = array.with_config(replace(array.config, write_empty_chunks=True))
        storage = import_late("zarr.storage")
        self._is_local = type(array.store) in (storage.LocalStore, storage.MemoryStore)
        # Late, because asyncio is slow to import.
        self._runner = import_late("restride.stores.coroutines").InlineRunner()

    def read(self, box: Box) -> Array:
        if self._runs_inline():
            block = self._runner.run(self.array.async_array.getitem(box.slices))
        else:
            block = box.of(self.array)
        return np.asarray(block, self.dtype)

    def write(self, box: Box, block: Array) -> None:
        # zarr compares every item with the fill value, to skip empty chunks.
        array = self._unchecked if self._has_no_empty_chunk(block) else self.array
        if self._runs_inline():
            self._runner.run(array.async_array.setitem(box.slices, block))
        else:
            array[box.slices] = block

    def _runs_inline(self) -> bool:
        """zarr's own event loop would copy the chunks of all our threads on its one thread.

        But other stores may be tied to that loop, and gain by waiting for many chunks at once.
        """
        return self._is_local and self._runner.is_usable()

    def _has_no_empty_chunk(self, block: Array) -> bool:
        """By a few items of each chunk, so False may be wrong. A NaN proves nothing."""
        fill, chunks = self.array.fill_value, self.array.chunks
        if self.dtype.kind not in "biufc" or fill is None:
            return False
        is_used = np.False_
        for place in _PROBES:
            picks = [
                (np.arange(0, size, chunk) + int(place * chunk)).clip(None, size - 1)
                for size, chunk in zip(block.shape, chunks, strict=True)
            ]
            items = block[np.ix_(*picks)]
            is_used = is_used | ((items != fill) & (items == items))
        return bool(is_used.all())

    def homes(self) -> list[Home]:
        store, path = self.array.store, self.array.path
        # A wrapper's name ends with that of the store that it wraps.
        found = re.search(r"(?P<scheme>file|zip|memory)://(?P<root>.*)", str(store), re.DOTALL)
        root = found["root"] if found else str(getattr(store, "path", ""))
        if found and found["scheme"] == "zip":
            return [Home(Path(root), path)]
        if root and os.path.isdir(root):
            return [Home(Path(root, path))]
        return [Home(f"{found[0] if found else store}/{path}")]

    def check_writable(self) -> None:
        if self.array.read_only:
            raise ValueError("out is read-only; open it with mode 'r+'")
