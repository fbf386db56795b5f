"""How each library does each operation of a case, as a function of the input."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import einops
import numpy as np

import restride as rs
from restride.bench.cases import Case

Way = Callable[[Any], Any]


def our_way(case: Case, dtype: Any, out: Any, xp: Any = np) -> Way:
    axes, axis, count, arguments = case.axes, case.axis, case.count, case.arguments
    scale, offset = (x if x is None else xp.asarray(x) for x in case.factors())
    common = {"dtype": dtype, "out": out, "scale": scale, "offset": offset}
    given = {name: value for name, value in common.items() if value is not None}
    function = getattr(rs, case.op)
    sizes: dict[str, Any] = dict(case.sizes)
    ways: dict[str, Way] = {
        "transpose": lambda x: rs.transpose(x, axes, **given),
        "concat": lambda x: rs.concat(x, axis, **given),
        "stack": lambda x: rs.stack(x, axis, **given),
        "split": lambda x: rs.split(x, axis=axis, count=count, **given),
        "unstack": lambda x: rs.unstack(x, axis=axis, **given),
        "rearrange": lambda x: rs.rearrange(x, *arguments, **sizes, **given),
    }
    if case.picks:
        return lambda x: function(x[0], x[1], axis, **given)
    return ways.get(case.op) or (lambda x: function(x, *arguments, **given))


def numpy_way(case: Case) -> Way:
    axes, axis, dtype = case.axes, case.axis, case.result_dtype
    cast = dtype if case.cast else None
    ways: dict[str, Way] = {
        "transpose": lambda x: x.transpose(axes).astype(dtype, "C"),
        "copy": lambda x: x.astype(dtype, "C"),
        "concat": lambda x: np.concatenate(x, axis, dtype=cast),
        "stack": lambda x: np.stack(x, axis, dtype=cast),
        "split": lambda x: [part.astype(dtype, "C") for part in np.split(x, case.count, axis)],
        "unstack": lambda x: [part.astype(dtype, "C") for part in np.moveaxis(x, axis, 0)],
    }
    if case.op == "transpose" and not case.cast:
        return lambda x: x.transpose(axes).copy()
    verb = _verb(case, np)
    # Some of these give views, where all others give new arrays in C order.
    is_view = case.op in ("flip", "rearrange") and not case.merges
    way = ways.get(case.op) or (lambda x: verb(x).astype(dtype, "C", copy=is_view))
    return _scaled(way, case, np)


def torch_way(case: Case) -> Way:
    torch = import_module("torch")
    axes, axis, arguments = case.axes, case.axis, case.arguments
    dtype = getattr(torch, case.result_dtype.name)

    def dense(x: Any) -> Any:
        return x.to(dtype, copy=True, memory_format=torch.contiguous_format)

    def cast(x: Any) -> Any:
        return x.to(dtype) if case.cast else x

    def padded(x: Any) -> Any:
        widths, mode = arguments
        flat = [width for pair in widths[:0:-1] for width in pair]
        if mode == "constant":
            return torch.nn.functional.pad(x, [*flat, *widths[0]])
        name = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
        inner = min(x.ndim - 1, 3)
        planes = torch.nn.functional.pad(
            x.reshape(1, -1, *x.shape[-inner:]), flat[: 2 * inner], name
        )
        return planes.reshape(*x.shape[:-inner], *planes.shape[2:])

    if case.op == "transpose" and not case.cast and not case.steps:
        return lambda x: x.permute(axes).clone(memory_format=torch.contiguous_format)
    verb = _verb(case, torch)
    ways: dict[str, Way] = {
        "transpose": lambda x: dense(x.permute(axes)),
        "copy": dense,
        "concat": lambda x: cast(torch.cat(x, axis)),
        "stack": lambda x: cast(torch.stack(x, axis)),
        "split": lambda x: [dense(part) for part in x.chunk(case.count, axis)],
        "unstack": lambda x: [dense(part) for part in x.unbind(axis)],
        "take": lambda x: cast(x[0].index_select(axis, x[1])),
        "repeat": (lambda x: cast(x[0].repeat_interleave(x[1], axis)))
        if case.picks
        else (lambda x: cast(x.repeat_interleave(*arguments))),
        "pad": lambda x: cast(padded(x)),
        "rearrange": lambda x: cast(verb(x)).contiguous() if case.merges else dense(verb(x)),
    }
    return _scaled(ways.get(case.op) or (lambda x: cast(verb(x))), case, torch)


def jax_way(case: Case) -> Way:
    jnp = import_module("jax.numpy")
    axis, dtype = case.axis, case.result_dtype
    verb = _verb(case, jnp)
    ways: dict[str, Way] = {
        "transpose": lambda x: jnp.transpose(x, case.axes).astype(dtype),
        "copy": lambda x: jnp.array(x, dtype),
        "concat": lambda x: jnp.concatenate(x, axis, dtype),
        "stack": lambda x: jnp.stack(x, axis, dtype=dtype),
        "split": lambda x: jnp.split(x.astype(dtype), case.count, axis),
        "unstack": lambda x: jnp.unstack(x.astype(dtype), axis=axis),
    }
    return _scaled(ways.get(case.op) or (lambda x: verb(x).astype(dtype)), case, jnp)


def _verb(case: Case, xp: Any) -> Way:
    """The function that has the operation's own name."""
    axis, arguments, sizes = case.axis, case.arguments, dict(case.sizes)
    if case.op == "rearrange":
        return lambda x: einops.rearrange(x, arguments[0], **sizes)
    function: Any = getattr(xp, case.op, None)
    if case.picks:
        return lambda x: function(x[0], x[1], axis)
    return lambda x: function(x, *arguments)


def _scaled(way: Way, case: Case, xp: Any) -> Way:
    if case.scaled_along is None:
        return way
    scale, offset = map(xp.asarray, case.factors())

    def scaled(x: Any) -> Any:
        result = way(x)
        result *= scale
        result += offset
        return result

    return scaled
