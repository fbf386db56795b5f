"""The way from a public function to an adapter."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn, TypeVar

from numpy import ndarray

from restride.dispatch.adapter import DEFAULTS, Array, Arrays, Options
from restride.dispatch.call import move
from restride.dispatch.numpy_arrays import ADAPTER as NUMPY
from restride.dispatch.registry import adapter_for, common_adapter, refuse_labelled
from restride.plans.casting import Casting, means_native
from restride.plans.orders import Order
from restride.plans.plan import Request
from restride.plans.scaling import Scaling
from restride.plans.values import has_masked_items

Function = TypeVar("Function", bound=Callable[..., Any])

TRACEABLE: list[Callable[..., Any]] = []


def traceable(function: Function) -> Function:
    """Name a stand-in for dynamo, which could not follow caches, parsers and addresses."""
    name = f"{function.__module__}:{function.__name__}"

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        # Dynamo carries out imports, so this works even as the first call in a process.
        from restride_torch.dynamo import call

        return call(name, args, kwargs)

    function._torchdynamo_inline = stand_in  # type: ignore[attr-defined]
    TRACEABLE.append(function)
    return function


def options(out: Arrays | None, dtype: Any, casting: Casting, order: Order) -> Options:
    if out is None and dtype is None and casting == "same_kind" and order == "C":
        return DEFAULTS
    return Options(out, dtype, casting, order)


def run(
    request: Request, arrays: Arrays, given: Options, scale: Any = None, offset: Any = None
) -> Arrays:
    """Hand a request to the adapter in charge. NumPy's own arrays go straight to `move`."""
    cls = type(arrays[0])
    scaling = None
    if scale is not None or offset is not None:
        scaling, casting = scaling_of(scale, offset, given.casting)
        given = Options(given.out, given.dtype, casting, given.order)
    if (out := given.out) and type(out[0]) is not ndarray and adapter_for(type(out[0])).is_store:
        adapter = common_adapter(arrays, out)
    elif cls is ndarray and (results := move(NUMPY, request, arrays, given, scaling)):
        return results  # type: ignore[no-any-return]
    else:
        adapter = adapter_for(cls) if len(arrays) == 1 else common_adapter(arrays)
    if given is not DEFAULTS and means_native(given.dtype):
        (first, *_) = adapter.plan(request, arrays, given._replace(dtype=None)).outputs
        given = given._replace(dtype=first.dtype.newbyteorder("="))
    if scaling:
        return adapter.apply_scaled(request, arrays, given, scaling)
    return adapter.apply(request, arrays, given)


def scaling_of(scale: Any, offset: Any, casting: Casting) -> tuple[Scaling | None, Casting]:
    """The scaling, if any, and the rule for casts.

    A scaled result passes through a float, so scaling lifts the default rule.
    """
    if has_masked_items(scale) or has_masked_items(offset):
        raise ValueError("a scale or offset is masked; pass its filled(value)")
    if scale is offset is None:
        return None, casting
    return Scaling(scale, offset), "unsafe" if casting == "same_kind" else casting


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
