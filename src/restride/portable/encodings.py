"""The dtypes and bytes of any library's arrays: bit packing, and sparse lists."""

from math import gcd, prod
from typing import Any

import numpy as np
from array_api_compat import device

from restride.plans import encodings
from restride.plans.encodings import BYTES, COORDINATE, Encoding, check_fit, narrows, value_bits
from restride.plans.operands import DType, Group

Array = Any


def library_dtype(dtype: DType, xp: Any) -> Any:
    """The namespace's own object for a dtype."""
    if uses_numpy_dtypes(xp):
        return dtype
    if not hasattr(xp, dtype.name):
        raise TypeError(f"{xp.__name__} has no dtype like {dtype}; choose one of its own")
    return getattr(xp, dtype.name)


def uses_numpy_dtypes(xp: Any) -> bool:
    sample = xp.float32
    return sample is np.float32 or isinstance(getattr(sample, "dtype", sample), np.dtype)


def run_encoding(step: Encoding, x: Array, operand: Group, xp: Any, fits: bool = False) -> Array:
    """`fits` says that the values are known to fit the step's bits."""
    match step:
        case encodings.PackBits(bits):
            if narrows(bits, operand.dtype) and operand.nbytes and not fits:
                check_fit(*_extremes(x), bits, operand.dtype)
            return _packed(_bytes_of(x, operand.dtype.newbyteorder("="), xp), bits, xp)
        case encodings.UnpackBits(bits, dtype):
            values = _from_bytes(_unpacked(x, bits, dtype.itemsize, xp), dtype, xp)
            spare = 8 * dtype.itemsize - bits  # Shifting these out and back extends the sign.
            return values << spare >> spare if dtype.kind == "i" and spare > 0 else values
        case encodings.Sparsify(capacity):
            items = _on_host(_bytes_of(x, operand.dtype, xp))
            return xp.asarray(_sparse(items, operand.dims, capacity), device=device(x))
        case encodings.Densify(capacity, dims, dtype):
            on_host = _dense(_on_host(x), capacity, dims, dtype.itemsize)
            items = xp.asarray(on_host, device=device(x))
            return xp.reshape(_from_bytes(items, dtype, xp), dims)
    raise TypeError(f"unknown step {step}")


def _extremes(x: Array) -> tuple[int, int]:
    values = _on_host(x) if hasattr(x, "__dlpack__") else x
    return int(values.min()), int(values.max())


def _bytes_of(x: Array, dtype: DType, xp: Any) -> Array:
    """One row of little-endian bytes for each element."""
    flat = xp.reshape(x, (-1,))
    if dtype.kind == "b":
        raw = xp.astype(flat, xp.uint8)
    elif xp is np:
        raw = np.ascontiguousarray(flat, dtype if dtype.isnative else dtype.newbyteorder("<"))
        raw = raw.view(np.uint8)
    else:
        raw = _viewed(flat, BYTES, xp)
    if value_bits(dtype) < 8:
        raw = raw & (1 << value_bits(dtype)) - 1
    return xp.reshape(raw, (flat.shape[0], dtype.itemsize))


def _from_bytes(rows: Array, dtype: DType, xp: Any) -> Array:
    flat = xp.reshape(rows, (-1,))
    if value_bits(dtype) < 8:
        flat = flat & (1 << value_bits(dtype)) - 1
    if dtype.kind == "b":
        return xp.astype(flat, xp.bool)
    return _viewed(flat, dtype, xp)


def _viewed(flat: Array, dtype: DType, xp: Any) -> Array:
    dense = xp.astype(flat, flat.dtype, copy=True)
    if hasattr(dense, "view"):
        return dense.view(library_dtype(dtype, xp))
    # The standard has no way to reinterpret bytes.
    return xp.asarray(_on_host(dense).view(dtype), device=device(flat))


def _on_host(x: Array) -> Array:
    if not hasattr(x, "__dlpack__"):
        raise TypeError("a sparse layout depends on the values, so it cannot be traced")
    return x if isinstance(x, np.ndarray) else np.from_dlpack(x, device="cpu")


def _packed(rows: Array, bits: int, xp: Any) -> Array:
    """It works in digits: the most bits that divide both a byte and an element."""
    digit = gcd(bits, 8)
    digits = _in_rows(_to_digits(rows, digit, xp), rows.shape[1] * 8 // digit, xp)
    return _from_digits(_with_columns(digits, bits // digit, xp), digit, xp)


def _unpacked(x: Array, bits: int, itemsize: int, xp: Any) -> Array:
    digit = gcd(bits, 8)
    digits = _in_rows(_to_digits(x, digit, xp), bits // digit, xp)
    return _from_digits(_with_columns(digits, itemsize * 8 // digit, xp), digit, xp)


def _in_rows(x: Array, width: int, xp: Any) -> Array:
    """By way of one axis, since dask only merges or splits them."""
    return xp.reshape(xp.reshape(x, (prod(x.shape),)), (prod(x.shape) // width, width))


def _to_digits(x: Array, digit: int, xp: Any) -> Array:
    return xp.stack([(x >> shift) & (1 << digit) - 1 for shift in range(0, 8, digit)], axis=-1)


def _from_digits(digits: Array, digit: int, xp: Any) -> Array:
    rows = _in_rows(digits, 8 // digit, xp)
    packed = rows[:, 0]
    for column in range(1, rows.shape[1]):
        packed = packed | rows[:, column] << column * digit
    return packed


def _with_columns(digits: Array, count: int, xp: Any) -> Array:
    rows, columns = digits.shape
    if count <= columns:
        return digits[:, :count]
    zeros = xp.zeros((rows, count - columns), dtype=xp.uint8, device=device(digits))
    return xp.concat([digits, zeros], axis=1)


def _sparse(items: Array, dims: tuple[int, ...], capacity: int) -> Array:
    # Any set bit makes a value, so that -0.0 comes back.
    words = items.view(f"u{gcd(8, items.shape[1])}")
    positions = np.flatnonzero(words[:, 0] if words.shape[1] == 1 else words.any(axis=1))
    if len(positions) > capacity:
        raise ValueError(
            f"the array has {len(positions)} non-zero elements, but the layout holds {capacity}; "
            f"use sparse{{{len(positions)}}} or more"
        )
    coordinates = np.full((capacity, len(dims)), -1, COORDINATE)
    values = np.zeros((capacity, items.shape[1]), np.uint8)
    if len(positions):
        coordinates[: len(positions)] = np.transpose(np.unravel_index(positions, dims))
        values[: len(positions)] = items[positions]
    return np.concatenate([coordinates.view(np.uint8), values], axis=None)


def _dense(buffer: Array, capacity: int, dims: tuple[int, ...], itemsize: int) -> Array:
    head, tail = np.split(buffer, [capacity * len(dims) * COORDINATE.itemsize])
    coordinates = head.copy().view(COORDINATE).reshape(capacity, len(dims))
    used = np.count_nonzero((coordinates != -1).any(axis=1))
    coordinates = coordinates[:used]
    outside = ((coordinates < 0) | (coordinates >= dims)).any(axis=1)
    if outside.any():
        entry = int(outside.argmax())
        raise ValueError(
            f"sparse entry {entry} is at {coordinates[entry].tolist()}, outside {dims}"
        )
    items = np.zeros((prod(dims), itemsize), np.uint8)
    if used:
        positions = np.ravel_multi_index(tuple(coordinates.T), dims)
        if (unsorted := np.diff(positions) <= 0).any():
            entry = int(unsorted.argmax()) + 1
            raise ValueError(
                f"sparse entry {entry} at {coordinates[entry].tolist()} repeats or precedes the "
                "one before it; coordinates must be unique and sorted"
            )
        items[positions] = tail.reshape(capacity, itemsize)[:used]
    return items
