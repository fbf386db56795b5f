"""Each library's own way to do a case, and restride's through each of its interfaces."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import restride as rs
from restride.bench.cases import Array, Case
from restride.bench.ways import Way, jax_way, numpy_way, our_way, torch_way

Call = Callable[[], Any]
PEERS = "numpy", "torch", "jax", "cv2"
INTERFACES = "numpy", "plan", "torch", "jax", "jax-eager"

MOST_JAX_OPERANDS = 256
"""JAX takes minutes to compile longer joins."""


def installed_peers() -> list[str]:
    return [name for name in PEERS if find_spec(name)]


def peer_call(peer: str, case: Case, arrays: list[Array]) -> Call | None:
    """None where the peer has no way to do the case."""
    if peer == "numpy":
        return _bound(numpy_way(case), case, arrays)
    if peer == "cv2":
        return _opencv_call(case, arrays[0])
    if peer == "torch":
        tensors = as_tensors(arrays)
        return None if tensors is None else _bound(torch_way(case), case, tensors)
    if not _suits_jax(case):
        return None
    return _in_jax(jax_way(case), case, arrays, jit=peer == "jax")


def our_call(interface: str, case: Case, arrays: list[Array], out: Any = None) -> Call | None:
    if interface == "torch":
        tensors = as_tensors(arrays)
        if tensors is None:
            return None
        torch = import_module("torch")
        dtype = case.cast and getattr(torch, case.result_dtype.name)
        return _bound(our_way(case, dtype, out, torch), case, tensors)
    dtype = case.result_dtype if case.cast else None
    if interface.startswith("jax"):
        if not _suits_jax(case):
            return None
        way = our_way(case, dtype, out=None, xp=import_module("jax.numpy"))
        return _in_jax(way, case, arrays, jit=interface == "jax")
    if interface == "plan":
        plans = {
            "transpose": lambda: rs.plan_transpose(arrays[0], case.axes, dtype=dtype),
            "concat": lambda: rs.plan_concat(arrays, case.axis, dtype=dtype),
        }
        if case.op not in plans or case.scaled_along is not None:
            return None
        plan = plans[case.op]()
        return _bound(lambda x: plan(x, out=out), case, arrays)
    return _bound(our_way(case, dtype, out), case, arrays)


def _suits_jax(case: Case) -> bool:
    has_unknown_size = case.op == "repeat" and case.picks
    return not (case.steps or has_unknown_size or (case.joins and case.count > MOST_JAX_OPERANDS))


def as_tensors(arrays: list[Array]) -> list[Any] | None:
    """Tensors over the same memory, or None for flipped views, which torch lacks."""
    if min(arrays[0].strides, default=0) < 0:
        return None
    torch = import_module("torch")
    return [
        torch.from_numpy(x)
        if x.dtype.type.__module__ == "numpy"
        else torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))
        for x in arrays
    ]


def result_bytes(result: Any) -> list[Array]:
    parts = result if isinstance(result, list | tuple) else [result]
    if type(parts[0]).__module__ == "torch":
        parts = [part.reshape(-1).view(import_module("torch").uint8) for part in parts]
    return [np.asarray(part).reshape(-1).view(np.uint8) for part in parts]


def _bound(function: Way, case: Case, arrays: list[Any]) -> Call:
    argument = arrays if case.joins or case.picks else arrays[0]
    return lambda: function(argument)


def _in_jax(function: Way, case: Case, arrays: list[Array], jit: bool) -> Call:
    jax = import_module("jax")
    jax.config.update("jax_enable_x64", True)
    cpu = jax.devices("cpu")[0]
    call = _bound(jax.jit(function) if jit else function, case, jax.device_put(arrays, cpu))
    if case.op in ("split", "unstack"):
        return lambda: jax.block_until_ready(call())
    return lambda: call().block_until_ready()


def _opencv_call(case: Case, image: Array) -> Call | None:
    is_rgb = (case.op, case.dtype, case.shape[2:], case.cast) == ("copy", "uint8", (3,), None)
    if not is_rgb or case.steps != (1, 1, -1):
        return None
    cv2, bgr = import_module("cv2"), image[..., ::-1]
    return lambda: cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
