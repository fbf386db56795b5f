"""restride for PyTorch. Importing this registers `torch.ops.restride`; `rs.*` needs no import."""

from restride_torch.adapter import ADAPTER
from restride_torch.batches import collate, contiguous

__all__ = ["ADAPTER", "collate", "contiguous"]
