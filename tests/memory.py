"""Arrays with chosen strides and alignment, between pages that cannot be touched."""

import ctypes
import mmap
import sys
from math import prod

import numpy as np

PAGE = mmap.PAGESIZE


def _forbid(page):
    place = ctypes.c_void_p(page), ctypes.c_size_t(PAGE)
    if sys.platform == "win32":
        assert ctypes.windll.kernel32.VirtualProtect(*place, 1, ctypes.byref(ctypes.c_uint32()))
    else:
        assert ctypes.CDLL(None).mprotect(*place, 0) == 0


def leave_stale_memory():
    """Fill the free lists that the next small allocations come from."""
    return len([np.full(size, 255, "u1") for size in (16, 160, 1600, 2048, 3200, 8192, 1 << 16)])


def fenced_bytes(size, at_end, offset=0):
    """Random bytes that start `offset` after one unreadable page, or end right at another."""
    size = int(size)
    inner = -(-(size + offset) // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * PAGE), np.uint8)
    for start in 0, PAGE + inner:
        _forbid(memory.ctypes.data + start)
    start = PAGE + (inner - size if at_end else offset)
    memory[start : start + size] = np.frombuffer(np.random.default_rng(size).bytes(size), np.uint8)
    return memory[start : start + size]


def strided_array(rng, shape, dtype, *, dense=False):
    """Some view of this shape, and the bytes from its lowest item to its highest."""
    dtype = np.dtype(dtype)
    order = list(range(len(shape)))
    if not dense and rng.random() < 0.2:
        rng.shuffle(order)
    strides, stride = [0] * len(shape), dtype.itemsize
    for axis in reversed(order):
        step = 1 if dense else rng.choice([1, 1, 1, 1, 1, -1, -1, 2])
        strides[axis] = stride * step
        stride *= max(1, shape[axis]) * abs(step) + (0 if dense else rng.choice([0, 0, 0, 1]))
    travel = [(size - 1) * step for size, step in zip(shape, strides, strict=True)]
    size = sum(map(abs, travel)) + dtype.itemsize if prod(shape) else 0
    raw = fenced_bytes(size, rng.random() < 0.5, rng.choice([0, 0, 0, 1, 16, dtype.itemsize]))
    first = -sum(step for step in travel if step < 0) if size else 0
    return np.ndarray(shape, dtype, raw, first, strides if size else None), raw


def same_bytes(first, second):
    """Shape, dtype and every bit, a record's gaps included."""
    void = f"V{first.itemsize}"
    return (first.shape, first.dtype) == (second.shape, second.dtype) and (
        first.view(void).ravel().tobytes() == second.view(void).ravel().tobytes()
    )


def numbered(shape, dtype=np.float32):
    return np.arange(prod(shape)).astype(dtype).reshape(shape)


def scaled(x, dtype, scale=None, offset=None):
    """What `scale=` and `offset=` promise, in NumPy's words."""
    dtype = np.dtype(dtype)
    working = np.result_type(np.result_type(x.dtype, "f4"), np.result_type(dtype, "f4"))
    with np.errstate(all="ignore"):
        y = x.astype(working)
        y = y if scale is None else y * np.asarray(scale, working)
        y = np.asarray(y if offset is None else y + np.asarray(offset, working))
        if dtype.kind not in "iu":
            return y.astype(dtype)
        limits, y = np.iinfo(dtype), np.rint(np.nan_to_num(y.astype("f8")))
        inside = np.maximum(y, limits.min).astype(dtype)
        return np.where(y >= limits.max, dtype.type(limits.max), inside).astype(dtype)
