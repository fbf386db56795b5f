"""torch's memory formats."""

import torch
from torch import Tensor

import restride as rs
from restride.extension import Dims

_MAJOR_TO_MINOR = {
    torch.contiguous_format: (),
    torch.channels_last: (0, 2, 3, 1),
    torch.channels_last_3d: (0, 2, 3, 4, 1),
}


def major_to_minor(memory_format: torch.memory_format) -> Dims:
    """Empty for C order, which suits any rank."""
    if memory_format not in _MAJOR_TO_MINOR:
        raise ValueError(
            "memory_format must be torch.contiguous_format, channels_last or channels_last_3d, "
            f"got {memory_format}"
        )
    return _MAJOR_TO_MINOR[memory_format]


def contiguous(x: Tensor, memory_format: torch.memory_format = torch.contiguous_format) -> Tensor:
    """`x.contiguous(memory_format=...)`: `x` itself if it lies that way, or else a copy."""
    if not (axes := major_to_minor(memory_format)):
        return x if x.is_contiguous() else rs.copy(x)
    if x.ndim != len(axes):
        raise ValueError(f"{memory_format} is for rank {len(axes)}, got shape {tuple(x.shape)}")
    if x.permute(axes).is_contiguous():
        return x
    moved: Tensor = rs.transpose(x, axes)
    return moved.movedim(-1, 1)
