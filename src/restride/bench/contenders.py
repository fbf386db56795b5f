"""Each library's own way to do a case, and restride's through each of its interfaces."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import restride as rs
from restride.bench.cases import Array, Case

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
        return _bound(_numpy_way(case), case, arrays)
    if peer == "cv2":
        return _opencv_call(case, arrays[0])
    if peer == "torch":
        tensors = as_tensors(arrays)
        return None if tensors is None else _bound(_torch_way(case), case, tensors)
    if len(arrays) > MOST_JAX_OPERANDS or case.steps:
        return None
    return _in_jax(_jax_way(case), case, arrays, jit=peer == "jax")


def our_call(interface: str, case: Case, arrays: list[Array], out: Any = None) -> Call | None:
    if interface == "torch":
        tensors = as_tensors(arrays)
        dtype = case.cast and getattr(import_module("torch"), case.result_dtype.name)
        return None if tensors is None else _bound(_our_way(case, dtype, out), case, tensors)
    dtype = case.result_dtype if case.cast else None
    if interface.startswith("jax"):
        if case.steps or len(arrays) > MOST_JAX_OPERANDS:
            return None
        return _in_jax(_our_way(case, dtype, None), case, arrays, jit=interface == "jax")
    if interface == "plan":
        plans = {
            "transpose": lambda: rs.plan_transpose(arrays[0], case.axes, dtype=dtype),
            "concat": lambda: rs.plan_concat(arrays, case.axis, dtype=dtype),
        }
        if case.op not in plans:
            return None
        plan = plans[case.op]()
        return _bound(lambda x: plan(x, out=out), case, arrays)
    return _bound(_our_way(case, dtype, out), case, arrays)


def as_tensors(arrays: list[Array]) -> list[Any] | None:
    """Tensors over the same memory, or None for flipped views, which torch lacks."""
    if min(arrays[0].strides, default=0) < 0:
        return None
    torch, dtype = import_module("torch"), arrays[0].dtype
    if dtype.kind in "biufc" and hasattr(np, dtype.name):
        return [torch.from_numpy(x) for x in arrays]
    bits = f"i{dtype.itemsize}"
    return [torch.from_numpy(x.view(bits)).view(getattr(torch, dtype.name)) for x in arrays]


def result_bytes(result: Any) -> list[Array]:
    parts = result if isinstance(result, list | tuple) else [result]
    if type(parts[0]).__module__ == "torch":
        parts = [part.reshape(-1).view(import_module("torch").uint8) for part in parts]
    return [np.asarray(part).reshape(-1).view(np.uint8) for part in parts]


def _bound(function: Callable[[Any], Any], case: Case, arrays: list[Any]) -> Call:
    argument = arrays if case.joins else arrays[0]
    return lambda: function(argument)


def _our_way(case: Case, dtype: Any, out: Any) -> Callable[[Any], Any]:
    axes, axis, count = case.axes, case.axis, case.count
    ways: dict[str, Callable[[Any], Any]] = {
        "transpose": lambda x: rs.transpose(x, axes, dtype=dtype, out=out),
        "copy": lambda x: rs.copy(x, dtype=dtype, out=out),
        "concat": lambda x: rs.concat(x, axis, dtype=dtype, out=out),
        "stack": lambda x: rs.stack(x, axis, dtype=dtype, out=out),
        "split": lambda x: rs.split(x, axis=axis, count=count, dtype=dtype, out=out),
        "unstack": lambda x: rs.unstack(x, axis=axis, dtype=dtype, out=out),
    }
    return ways[case.op]


def _numpy_way(case: Case) -> Callable[[Any], Any]:
    axes, axis, dtype = case.axes, case.axis, case.result_dtype
    cast = dtype if case.cast else None
    if case.op == "transpose" and not case.cast:
        return lambda x: x.transpose(axes).copy()
    ways: dict[str, Callable[[Any], Any]] = {
        "transpose": lambda x: x.transpose(axes).astype(dtype, "C"),
        "copy": lambda x: x.astype(dtype, "C"),
        "concat": lambda x: np.concatenate(x, axis, dtype=cast),
        "stack": lambda x: np.stack(x, axis, dtype=cast),
        "split": lambda x: [part.astype(dtype, "C") for part in np.split(x, case.count, axis)],
        "unstack": lambda x: [part.astype(dtype, "C") for part in np.moveaxis(x, axis, 0)],
    }
    return ways[case.op]


def _torch_way(case: Case) -> Callable[[Any], Any]:
    torch = import_module("torch")
    axes, axis, dtype = case.axes, case.axis, getattr(torch, case.result_dtype.name)

    def dense(x: Any) -> Any:
        return x.to(dtype, copy=True, memory_format=torch.contiguous_format)

    def cast(x: Any) -> Any:
        return x.to(dtype) if case.cast else x

    if case.op == "transpose" and not case.cast and not case.steps:
        return lambda x: x.permute(axes).clone(memory_format=torch.contiguous_format)
    ways: dict[str, Callable[[Any], Any]] = {
        "transpose": lambda x: dense(x.permute(axes)),
        "copy": dense,
        "concat": lambda x: cast(torch.cat(x, axis)),
        "stack": lambda x: cast(torch.stack(x, axis)),
        "split": lambda x: [dense(part) for part in x.chunk(case.count, axis)],
        "unstack": lambda x: [dense(part) for part in x.unbind(axis)],
    }
    return ways[case.op]


def _jax_way(case: Case) -> Callable[[Any], Any]:
    jnp = import_module("jax.numpy")
    axis, dtype = case.axis, case.result_dtype
    ways: dict[str, Callable[[Any], Any]] = {
        "transpose": lambda x: jnp.transpose(x, case.axes).astype(dtype),
        "copy": lambda x: jnp.array(x, dtype),
        "concat": lambda x: jnp.concatenate(x, axis, dtype),
        "stack": lambda x: jnp.stack(x, axis, dtype=dtype),
        "split": lambda x: jnp.split(x.astype(dtype), case.count, axis),
        "unstack": lambda x: jnp.unstack(x.astype(dtype), axis=axis),
    }
    return ways[case.op]


def _in_jax(function: Callable[[Any], Any], case: Case, arrays: list[Array], jit: bool) -> Call:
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
