"""Datasets of h5py."""

import os
import re
from pathlib import Path
from typing import Any

from restride.moves.blocking import Box
from restride.stores.store import Array, Home, Store
from restride.threads import import_late


class Hdf5Store(Store):
    def __init__(self, dataset: Any) -> None:
        if not dataset:
            raise ValueError("the dataset's file is closed; use the dataset while it is open")
        if dataset.shape is None or dataset.dtype.subdtype:
            raise TypeError(f"{dataset.name} is not an array of single items; pass dataset[()]")
        super().__init__(dataset.shape, dataset.dtype)
        self.dataset = dataset
        self.chunks = self.units = dataset.chunks

    def read(self, box: Box) -> Array:
        if self.dtype.hasobject or not self.dims:
            block: Array = box.of(self.dataset)
        else:
            block = self.block(box)
            self.dataset.read_direct(block, box.slices)
        return block

    def write(self, box: Box, block: Array) -> None:
        self.dataset[box.slices] = block

    def homes(self) -> list[Home]:
        dataset = self.dataset
        name = dataset.file.filename
        address = import_late("h5py").h5o.get_info(dataset.id).addr
        by_number = Home(f"HDF5 file {dataset.id.fileno}", address)
        # Given a Python file object, h5py reports its repr as the name.
        if not os.path.exists(name) and (found := re.search(r"name='(.*)'", name)):
            name = found[1]
        if not os.path.exists(name):
            return [Home(name, address), by_number]
        homes = [Home(Path(name), address), by_number]
        others = [file_name for file_name, _offset, _size in dataset.external or ()]
        for source in dataset.virtual_sources() if dataset.is_virtual else ():
            if source.file_name == ".":
                homes += Hdf5Store(dataset.file[source.dset_name]).homes()
            else:
                others.append(source.file_name)
        # HDF5 looks for those beside the file, and in the working directory.
        return homes + [
            Home(folder / other) for other in others for folder in (Path(name).parent, Path())
        ]

    def check_writable(self) -> None:
        if self.dataset.file.mode == "r":
            raise ValueError("out is read-only; open its file with mode 'r+'")
