"""torch's threads and casts, for the engines."""

from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import get_num_threads

from restride.engines.passes import Host
from restride.forking import import_late
from restride.settings import thread_count
from restride_torch.dtypes import cast
from restride_torch.views import as_array, as_tensor


@cache
def generated() -> ModuleType:
    return import_late("restride_torch.generated")


class TorchHost(Host):
    def threads(self) -> int:
        return thread_count(get_num_threads())

    def launcher(self) -> int | None:
        # torch's team has one size, so any other count is left to restride's own pool.
        team = get_num_threads()
        return generated().openmp_launcher() if thread_count(team) == team else None

    def cast(self, destination: NDArray[Any], source: NDArray[Any]) -> None:
        # torch takes neither negative nor misaligned strides, and the block is in the cache.
        values = cast(as_tensor(source.copy("K")), destination.dtype)
        np.copyto(destination, as_array(values))


HOST = TorchHost()
