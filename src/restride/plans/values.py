"""What a cast does to actual values: which ones it changes, and which bytes it must leave alone."""

from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.plans.casting import is_float
from restride.plans.operands import DType
from restride.threads import import_late

Array = NDArray[Any]
_X87_BYTES = 10 if np.finfo(np.longdouble).nmant == 63 else None
"""How many of a long double's bytes hold its value, where the rest are padding."""


def assign(destination: Array, source: Array) -> None:
    """Copy like items, but not the stale bytes that NumPy's casts leave within them.

    A record's gaps stay as they are, which plain assignment ensures only before NumPy 2.5.
    """
    dtype = destination.dtype
    if dtype.names is not None:
        for name in dtype.names:
            assign(destination[name], source[name])
        return
    destination[...] = source
    if dtype.char in "gG" and _X87_BYTES:
        padding = slice(_X87_BYTES, None) if dtype.isnative else slice(-_X87_BYTES)
        for part in (destination.real, destination.imag) if dtype.kind == "c" else (destination,):
            part[..., None].view(np.uint8)[..., padding] = 0


def first_misfit(values: Array, dtype: DType) -> tuple[int, ...] | None:
    """The index of a value that does not fit the dtype, if there is one."""
    try:
        with np.errstate(all="ignore"):
            wrong = misfits(values, values.astype(dtype))
    except (OverflowError, UnicodeError):  # NumPy does not say where.
        flat = values.reshape(-1)
        position = bisect_left(range(flat.size), True, key=lambda n: _fails(flat[: n + 1], dtype))
    else:
        if not wrong.any():
            return None
        position = int(wrong.argmax())
    return tuple(map(int, np.unravel_index(position, values.shape)))


def _fails(values: Array, dtype: DType) -> bool:
    try:
        values.astype(dtype)
    except (OverflowError, UnicodeError):
        return True
    return False


def misfits(old: Array, new: Array) -> NDArray[np.bool]:
    """Where `new`, a cast of `old`, holds another value. Rounding to a float does not count."""
    with np.errstate(all="ignore"):
        return np.asarray(_misfits(old, new))


def _misfits(old: Array, new: Array) -> Any:
    if new.dtype.names is not None:
        wrong = np.zeros(new.shape, bool)
        for number, name in enumerate(new.dtype.names):
            field = old[old.dtype.names[number]] if old.dtype.names else old
            inner = tuple(range(new.ndim, new[name].ndim))
            field = np.expand_dims(field, inner[field.ndim - old.ndim :])
            wrong |= np.any(_misfits(field, new[name]), inner)
        return wrong
    if new.dtype == object:
        return np.zeros(new.shape, bool)
    if new.dtype.kind == "c" or is_float(new.dtype):
        old = old.astype(complex) if old.dtype.kind in "OSUT" else old
        wrong = _float_misfits(old.real, new.real)
        if old.dtype.kind == "c":
            wrong |= _float_misfits(old.imag, new.imag) if new.dtype.kind == "c" else old.imag != 0
        return wrong
    if new.dtype.kind in "mM" and old.dtype.kind in "OSUT":
        old = old.astype(f"{new.dtype.kind}8")
    # Only numbers compare exactly across types. Whatever else must survive the way back.
    is_number = not issubclass(new.dtype.type, np.flexible | np.datetime64 | np.timedelta64 | str)
    back = new if is_number else new.astype(old.dtype)
    return (back != old) & ((back == back) | (old == old))


def _float_misfits(old: Array, new: Array) -> Any:
    is_kept = np.isfinite(new)
    if new.dtype.type.__module__ != "numpy":
        # The narrowest floats have no infinity, and give their largest value instead.
        limits = import_late("ml_dtypes").finfo(new.dtype)
        is_kept &= abs(old.astype(float)) <= float(limits.max) * (1 + float(limits.eps) / 4)
    if is_kept.all():
        return ~is_kept
    return ~(is_kept | (old == new) | (np.isnan(old) & np.isnan(new)))


def has_masked_items(value: Any) -> bool:
    """`np.ma.is_masked`, without importing `np.ma` in a program that has no masked arrays."""
    is_subclass = type(value) is not np.ndarray and isinstance(value, np.ndarray)
    return is_subclass and np.ma.is_masked(value)
