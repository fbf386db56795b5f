"""Plans that users make ahead of time, inspect and call."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import index
from typing import Any, SupportsIndex

from restride.dispatch.adapter import Array, Arrays, Options
from restride.dispatch.registry import adapter_for, common_adapter
from restride.plans.axes import AxesLike
from restride.plans.casting import Casting
from restride.plans.joins import Concat
from restride.plans.operands import Group, regrouped
from restride.plans.orders import Order, check_order
from restride.plans.plan import Planned, Request
from restride.plans.transposes import Transpose
from restride.public.calls import as_operands, many_outs, one_out, options, run, traceable
from restride.public.patterns import request_for
from restride.shapes import BaseShape, as_array_shape


@dataclass(frozen=True, repr=False)
class Plan:
    """An operation worked out for given shapes. It is immutable, hashable and picklable.

    It runs on arrays of any library and any strides that have those sizes and dtypes.
    """

    _request: Planned
    _takes_many: bool = False
    _gives_many: bool = False
    _order: Order = "C"

    def __post_init__(self) -> None:
        check_order(self._order)

    def __call__(self, x: Array | Iterable[Array], *, out: Any = None) -> Any:
        return _call(self, x, out)

    @property
    def inverse(self) -> "Plan":
        """The plan that gives back this one's input. Raises `ValueError` if this one loses data."""
        return Plan(Planned(self._request.finished.inverse), self._gives_many, self._takes_many)

    def explain(self, x: Array | Iterable[Array], *, out: Any = None) -> str:
        """The steps, then the loops, kernel, partitions and bytes that this call would use."""
        arrays = self._operands(x)
        given = self._options(out)
        details = common_adapter(arrays, given.out).explain(self._request, arrays, given)
        return "\n".join([str(self), *details])

    def _operands(self, x: Any) -> Arrays:
        return as_operands(x, "join") if self._takes_many else (x,)

    def _options(self, out: Any) -> Options:
        outs = many_outs(out) if self._gives_many else one_out(out)
        return options(outs, None, "same_kind", self._order)

    def __str__(self) -> str:
        return str(self._request.finished)

    def __repr__(self) -> str:
        return f"<Plan {' '.join(str(self).split())}>"


@traceable
def _call(plan: Plan, x: Any, out: Any) -> Any:
    results = run(plan._request, plan._operands(x), plan._options(out))
    return results if plan._gives_many else results[0]


def plan_transpose(
    shape: Any,
    axes: AxesLike | None = None,
    *,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
) -> Plan:
    """Plan `transpose` for a `Shape`, its text, or an example array."""
    request = Transpose.of(axes)
    return Plan(_planned(request, [shape], dtype, casting), _order=order)


def plan_rearrange(
    shape: Any,
    pattern: str,
    /,
    *,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    **sizes: SupportsIndex,
) -> Plan:
    """Plan `rearrange` for a `Shape`, its text or an example array, or for a list of those."""
    is_list = isinstance(shape, list | tuple) and not any([type(size) is int for size in shape])
    shapes = as_operands(shape, "plan_rearrange") if is_list else [shape]
    planned = _planned(request_for(pattern, sizes, is_list), shapes, dtype, casting)
    return Plan(planned, _takes_many=is_list, _order=order)


def plan_concat(
    shapes: Iterable[Any],
    axis: SupportsIndex | None = 0,
    *,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
) -> Plan:
    """Plan `concat` for shapes, their texts, or example arrays. Its inverse is a split.

    A plan belongs to no library, so unlike dtypes are promoted by NumPy's rules.
    """
    request = Concat(None if axis is None else index(axis))
    planned = _planned(request, as_operands(shapes, "plan_concat"), dtype, casting)
    return Plan(planned, _takes_many=True, _order=order)


def _planned(request: Request, shapes: Iterable[Any], dtype: Any, casting: Casting) -> Planned:
    known: dict[int, Group] = {}  # A long list often holds one object many times.
    operands = regrouped(
        known.get(id(shape)) or known.setdefault(id(shape), _group_of(shape)) for shape in shapes
    )
    return Planned(request.numpy_plan(operands, dtype, casting))


def _group_of(shape: Any) -> Group:
    if isinstance(shape, str | BaseShape):
        return Group.of(as_array_shape(shape))
    if isinstance(shape, tuple | list):
        raise TypeError(
            f"a plan needs a dtype too: pass text such as 'f32{list(shape)}', or an array"
        )
    return adapter_for(type(shape)).group_of(shape)
