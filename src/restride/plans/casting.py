"""Which casts are allowed, and which keep every value."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from typing import Any, Literal, get_args

import numpy as np

from restride.plans.operands import DType, Operands, listed, operand_count
from restride.shapes import ElementType
from restride.threads import import_late

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_CASTINGS = get_args(Casting)
NUMBER_TYPES = {dtype.type: dtype for dtype in map(np.dtype, "?bBhHiIlLqQefdFD")}
"""NumPy's own, but for long doubles, with the dtype of each."""


def as_dtype(dtype: Any) -> DType:
    """NumPy's reading of a dtype, or the same type as another library's, such as torch.float32."""
    try:
        numpys: DType = np.dtype(dtype)
    except TypeError:
        if type(dtype).__module__ != "builtins":
            return ElementType.of(dtype).dtype
        import_late("ml_dtypes")  # Only then does NumPy know names such as "bfloat16".
        numpys = np.dtype(dtype)
    return numpys


def means_native(dtype: Any) -> bool:
    """Whether a `dtype=` asks for the same type, in this machine's byte order."""
    return type(dtype) is str and dtype == "="


@lru_cache(maxsize=256)  # NumPy takes microseconds over a name.
def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype.name.startswith(("float", "bfloat"))


def check_casts(operands: Operands, target: DType | None, casting: Casting) -> None:
    if casting not in _CASTINGS:
        raise ValueError(f"casting must be one of {_CASTINGS}, got {casting!r}")
    number = 0
    for _, dtype, repeat in operands:
        if target is not None and dtype != target:
            _check_cast(dtype, target, casting, number)
        number += repeat


def _check_cast(source: DType, target: DType, casting: Casting, operand: int) -> None:
    """Apply NumPy's rule, but with bfloat16 and float8 counted as the floats that they are."""
    judged = source, target
    if casting == "same_kind":
        judged = _float_as_float32(source), _float_as_float32(target)
    if not np.can_cast(*judged, casting):
        remedy = "; pass casting='unsafe' to allow it" if np.can_cast(*judged, "unsafe") else ""
        raise TypeError(
            f"cannot cast operand {operand} from {source} to {target} "
            f"according to the rule {casting!r}{remedy}"
        )


def _float_as_float32(dtype: DType) -> DType:
    return np.dtype(np.float32) if is_float(dtype) else dtype


def keeps_values(source: DType, target: DType) -> bool:
    # NumPy calls int64 to float64 safe, though it rounds.
    if source.kind in "iu" and target.kind in "fc":
        return np.can_cast(source, target) and source.itemsize < 8
    return np.can_cast(source, target)


@lru_cache(maxsize=256)
def is_number(dtype: DType) -> bool:
    """Long doubles do not count, since a cast leaves stale bytes in their padding."""
    from_ml_dtypes = dtype.type.__module__ == "ml_dtypes"
    return (dtype.kind in "biufc" and dtype.char not in "gG") or from_ml_dtypes


def common_dtype(sources: Iterable[DType], dtype: Any = None, operands: Operands = ()) -> DType:
    """NumPy's promotion, or `dtype` with any missing length filled in. Errors name `operands`."""
    if type(dtype) is type and dtype in NUMBER_TYPES:
        return NUMBER_TYPES[dtype]
    dtypes = list(dict.fromkeys(sources))
    if means_native(dtype):
        same = dtypes[0] if len(dtypes) == 1 else common_dtype(dtypes, None, operands)
        return same if same.isnative and not same.names else same.newbyteorder("=")
    if dtype is not None:
        target = as_dtype(dtype)
        if target.subdtype:
            raise TypeError(f"dtype={target} would add axes; pass the type of one element")
        if target.itemsize and (target.kind not in "mM" or "[" in target.str):
            return target
        if any(old.hasobject or (old.kind in "SU" and target.kind in "mM") for old in dtypes):
            raise TypeError(f"dtype={target.name} needs a length or unit, as in 'U10' or 'M8[s]'")
        dtypes = [np.empty(0, old).astype(target).dtype for old in dtypes]
    try:
        return np.result_type(*dtypes)
    except np.exceptions.DTypePromotionError:
        odd = next(new for count, new in enumerate(dtypes, 1) if not _can_promote(dtypes[:count]))
        number = operand_count(takewhile(lambda group: group.dtype != odd, operands))
        raise np.exceptions.DTypePromotionError(
            f"operand {number} is {odd}, which has no common type with those before it "
            f"({listed(dtypes[: dtypes.index(odd)])}); pass dtype="
        ) from None


def _can_promote(dtypes: list[DType]) -> bool:
    try:
        np.result_type(*dtypes)
    except np.exceptions.DTypePromotionError:
        return False
    return True
