"""The way from a public function to an adapter."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy import ndarray

from restride.adapters import ndarray as numpy_arrays
from restride.adapters.base import DEFAULTS, Array, Arrays, Options, Order
from restride.adapters.ndarray import job_for
from restride.adapters.registry import adapter_for, common_adapter, refuse_labelled
from restride.plans.casting import Casting
from restride.plans.plan import Request
from restride.settings import current_settings

TINY = 4095
"""Up to this many items, NumPy finishes a move before we could look up its plan."""
TINY_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefdFD"))
"""Those that NumPy copies bit for bit, and whose tiny arrays are too small to need aligning."""


def are_tiny(arrays: Sequence[Array]) -> bool:
    """Whether these are NumPy arrays, so few and so small that NumPy should move them."""
    items = 0
    for x in arrays:
        if type(x) is not ndarray or (items := items + x.size) > TINY or x.dtype not in TINY_DTYPES:
            return False
    return current_settings().engine == "auto"


def options(out: Arrays | None, dtype: Any, casting: Casting, order: Order) -> Options:
    if out is None and dtype is None and casting == "same_kind" and order == "C":
        return DEFAULTS
    return Options(out, dtype, casting, order)


def run(request: Request, arrays: Arrays, given: Options) -> Arrays:
    x = arrays[0]
    if len(arrays) == 1:
        if type(x) is not ndarray:
            return adapter_for(type(x)).apply(request, arrays, given)
        if given is DEFAULTS:
            sources = ((x.shape, x.dtype, x.strides, 1),)
            return job_for(request, sources, None, given, current_settings()).new(arrays)
    if type(x) is ndarray and (sources := numpy_arrays.describe(arrays)):
        return numpy_arrays.apply(request, arrays, given, sources)
    return common_adapter(arrays).apply(request, arrays, given)


def one_out(out: Array | None) -> Arrays | None:
    return None if out is None else (out,)


def many_outs(out: Iterable[Array] | None) -> Arrays | None:
    if out is not None and not isinstance(out, list | tuple):
        raise TypeError(f"out must be a list or tuple of arrays, got {type(out).__name__}")
    return None if out is None else tuple(out)


def as_operands(arrays: Iterable[Array], function: str) -> Arrays:
    if type(arrays) not in (list, tuple):
        if isinstance(arrays, Mapping | set | frozenset | str):
            raise TypeError(
                f"{function} takes a sequence of arrays, got a {type(arrays).__name__}; "
                "for dicts of arrays, see restride.tree"
            )
        refuse_labelled(type(arrays))  # Iterating a DataFrame would give its column names.
    operands = tuple(arrays)
    if not operands:
        raise ValueError(f"need at least one array to {function}")
    return operands


def refuse_keywords(function: str, keywords: Mapping[str, Any], remedy: str) -> NoReturn:
    name = next(iter(keywords))
    hint = f"; {remedy}" if name.startswith("dim") else ""
    raise TypeError(f"{function}() got an unexpected keyword argument {name!r}{hint}")
