"""restride for PyTorch. Importing this registers `torch.ops.restride`; `rs.*` needs no import."""

from restride_torch import collating
from restride_torch.adapter import ADAPTER
from restride_torch.collating import Collate
from restride_torch.formats import contiguous

__all__ = ["ADAPTER", "Collate", "collate", "contiguous"]

collate: Collate


def __getattr__(name: str) -> Collate:
    """Only a program that asks for `collate` waits for its kernels to compile."""
    if name != "collate":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    collating.prepare_workers()
    return collating.DEFAULT
