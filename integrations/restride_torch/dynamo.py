"""Put calls of restride's functions into dynamo's graphs whole, instead of tracing their Python.

The next stage of the compiler runs them on tracers, and so records the operators that they choose.
"""

import pickle
from pkgutil import resolve_name
from types import GeneratorType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from restride.extension import TRACEABLE
from restride_torch.private import never_compile

_LITERALS = Tensor, int, float, str, torch.SymInt, torch.SymFloat, torch.dtype, type(None)
_PICKLED = "pickled by restride"

# After a graph break the functions themselves are called, and dynamo would try their Python.
for _function in TRACEABLE:
    never_compile(_function)


def call(function: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Dynamo traces this in place of the function that has this full name."""
    has_tensors = _holds_tensor(args) or _holds_tensor(tuple(kwargs.values()))
    # A graph cannot hold a result whose size depends on the values of counts.
    counts = kwargs.get("repeats", args[1:2]) if function.endswith(":repeat") else None
    if not has_tensors or _holds_tensor(counts) or _holds_array(counts):
        return _call_outside_graph(function, args, kwargs)
    keywords = {name: _for_graph(value) for name, value in kwargs.items()}
    return _call_in_graph(function, *_for_graph(args), **keywords)


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(_holds_tensor(item) for item in value)
    return isinstance(value, Tensor | GeneratorType)


def _holds_array(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, tuple) and value else value, np.ndarray)


def _for_graph(value: Any) -> Any:
    """A graph holds only tensors and literals, so layouts and plans cross it as text."""
    if isinstance(value, _LITERALS):
        return value
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value)
    if isinstance(value, tuple):
        return tuple([_for_graph(item) for item in value])
    if isinstance(value, dict):
        return {key: _for_graph(item) for key, item in value.items()}
    if isinstance(value, list | range | GeneratorType):
        return [_for_graph(item) for item in value]
    return _pickled(value)


def _from_graph(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_from_graph, value))
    if isinstance(value, str) and value.startswith(_PICKLED):
        return pickle.loads(bytes.fromhex(value.removeprefix(_PICKLED)))
    return value


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _pickled(value: Any) -> str:
    return _PICKLED + pickle.dumps(value).hex()


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call_in_graph(function: str, /, *args: Any, **kwargs: Any) -> Any:
    keywords = {name: _from_graph(value) for name, value in kwargs.items()}
    return resolve_name(function)(*_from_graph(args), **keywords)


@torch.compiler.disable(reason="restride moves the arrays of other libraries outside the graph")  # type: ignore[untyped-decorator, no-untyped-call]
def _call_outside_graph(function: str, args: Any, kwargs: Any) -> Any:
    return resolve_name(function)(*args, **kwargs)
