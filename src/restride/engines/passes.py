"""What both engines make of a list of moves, and what they ask of the array's library."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.settings import thread_count


class Host:
    """The library whose memory is being moved. The defaults are NumPy's."""

    def threads(self) -> int:
        return thread_count()

    def launcher(self) -> int | None:
        """The address of a `GOMP_parallel` that runs on the library's own threads, if any."""
        return None

    def cast(self, destination: NDArray[Any], source: NDArray[Any]) -> None:
        """Cast one block that the kernels cannot."""
        np.copyto(destination, source, casting="unsafe")


class Pass(ABC):
    @abstractmethod
    def run(self, sources: tuple[Any, ...], destinations: tuple[Any, ...], host: Host) -> None:
        """Each operand is a NumPy array or an address, and must lie as the pass was told."""

    @abstractmethod
    def explain(self, host: Host) -> list[str]: ...
