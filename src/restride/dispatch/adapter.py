"""What an adapter is, and what one must supply for its arrays to reach the kernels."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from restride.memory.allocation import empty
from restride.memory.mapped import may_be_mapped
from restride.memory.overlap import check_distinct_items
from restride.moves.moves import layout_of
from restride.native import tuning
from restride.plans.casting import Casting, as_dtype, common_dtype
from restride.plans.gathers import int64_indices
from restride.plans.operands import DType, Group, Operands, one_by_one, regrouped
from restride.plans.orders import Order
from restride.plans.plan import Plan, Planned, Request
from restride.plans.scaling import Scaling, check_factor, check_scalable
from restride.portable.scaling import scaled_results
from restride.portable.steps import Namespace
from restride.settings import Host

Array = Any
Arrays = tuple[Array, ...]


class Options(NamedTuple):
    """The keywords that all operations share, as the user gave them."""

    out: Arrays | None = None
    dtype: Any = None
    casting: Casting = "same_kind"
    order: Order = "C"


DEFAULTS = Options()


class Adapter(ABC):
    """Carries out requests on the arrays of one library."""

    name: str
    host = Host()
    is_store = False
    """Whether its arrays must be read and written in blocks, so that it takes charge as `out`."""

    @abstractmethod
    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        """The results: new arrays of this library, or those of `options.out`."""

    @abstractmethod
    def group_of(self, array: Array) -> Group:
        """The array's sizes and dtype, in NumPy's terms."""

    def plan(self, request: Request, arrays: Arrays, options: Options) -> Plan:
        """Promote, check the casts and the sizes, and plan. The default promotes as NumPy does."""
        operands = regrouped(map(self.group_of, arrays))
        return request.numpy_plan(operands, options.dtype, options.casting)

    def apply_scaled(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling
    ) -> Arrays:
        """`apply`, with a scale and an offset. The default is the library's own arithmetic."""
        plan = self.plan(request, arrays, options)
        if not any(group.repeat for group in plan.outputs):
            return self.apply(request, arrays, options)
        self.check_scaling(plan, options, scaling)

        def move(request: Request, operands: Arrays, dtype: DType) -> Arrays:
            return self.apply(request, operands, Options(None, dtype, "unsafe", options.order))

        with np.errstate(all="ignore"):
            values = scaled_results(self.executor(arrays), move, request, plan, arrays, scaling)
        return self.finish_scaled(values, options._replace(dtype=None))

    def check_scaling(self, plan: Plan, options: Options, scaling: Scaling) -> None:
        check_scalable(plan.inputs, plan.outputs[0].dtype, options.dtype is not None)
        for name, factor in zip(Scaling._fields, scaling, strict=True):
            if factor is not None:
                for result in plan.outputs:
                    check_factor(name, self.factor_of(factor), result)

    def finish_scaled(self, values: Arrays, options: Options) -> Arrays:
        """Put what the library has computed in `out`, or in the order asked for."""
        if options.out is None and options.order == "C":
            return values
        unchanged = Plan(regrouped(map(self.group_of, values)), ())
        return self.apply(Planned(unchanged), values, options)

    def factor_of(self, value: Any) -> Group:
        """The sizes and dtype of a scale or an offset."""
        if hasattr(value, "shape") and hasattr(value, "dtype"):
            return Group(tuple(value.shape), as_dtype(value.dtype))
        array = np.asarray(value)
        return Group(array.shape, array.dtype)

    def executor(self, arrays: Arrays) -> Namespace:
        """What runs steps and arithmetic as the library's own operations."""
        return Namespace(array_namespace(*arrays))

    def to_numpy(self, array: Array, name: str) -> NDArray[Any]:
        """The values of an argument such as `indices`. `name` is for errors."""
        return np.asarray(array)

    def as_indices(self, indices: Any) -> Array:
        """An array of signed integers that `Take` can hold. The default is NumPy's, in C order."""
        return int64_indices(indices)

    def quick_transpose(self, x: Array, axes: Any) -> Array | None:
        """The result of a call without keywords, if the library beats planning for so few items.

        Nothing has been checked yet. On bad input, return None and let `apply` word the error.
        """
        return None

    def quick_take(self, x: Array, indices: Any, axis: Any) -> Array | None:
        """Like `quick_transpose`, for `take`."""
        return None

    def quick_repeat(self, x: Array, counts: NDArray[Any], axis: int | None) -> Array | None:
        """Like `quick_transpose`, for `repeat`. There is a count for each slice."""
        return None

    def quick_select(self, request: Request, x: Array) -> Array | None:
        """Like `quick_transpose`, for `flip` and `roll`."""
        return None

    def quick_join(self, arrays: Any, axis: Any, stacks: bool) -> Array | None:
        """Like `quick_transpose`, for `concat` or `stack` of a list or tuple that is not empty."""
        return None

    def takes(self, other: "Adapter") -> bool:
        """Whether the other adapter's arrays may be joined with this one's."""
        return other is self

    def explain(self, request: Request, arrays: Arrays, options: Options) -> list[str]:
        """How `apply` would go about it."""
        return [f"portable engine: each step is a call to {self.name}"]

    def readable_view(self, x: Array) -> NDArray[Any]:
        """The memory of an operand that is to be written to a store."""
        raise TypeError(f"an array of {self.name} cannot fill a store; pass np.asarray(x)")

    def writable_view(self, out: Array) -> NDArray[Any]:
        """The memory of an `out=` array."""
        raise TypeError(f"out is an array of {self.name}, which cannot be written; drop out=")

    def rehearse(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling | None
    ) -> Any:
        """Make every check of a call with `out`, and write nothing.

        Returns the tables of addresses and layouts of both sides if one program would surely do the
        call, and otherwise None.
        """
        return None

    def checked_memory(self, out: Array) -> NDArray[Any] | None:
        """Raise unless `out` can be written. Returns its memory, if that is plain."""
        view = self.writable_view(out)
        if not view.flags.writeable:
            raise ValueError("out is read-only; pass a writable array, or drop out=")
        check_distinct_items(layout_of(view))
        return view

    def check_source(self, x: Array) -> None:  # noqa: B027
        """Raise unless `x` may be copied into an `out`."""

    def will_write(self, out: Array) -> None:  # noqa: B027
        """Every check has passed, and the memory from `writable_view` is about to change."""

    def may_be_mapped(self, x: Array) -> bool:
        """Whether the array's memory might also appear at another address."""
        return may_be_mapped(self.writable_view(x))


class PlainAdapter(Adapter):
    """For arrays that can be plain CPU memory, which `apply` hands to `move`.

    The defaults are NumPy's. Dtypes are the library's own, except where they are called NumPy's.
    """

    empty: Any = staticmethod(empty)
    """`empty(dims, dtype, nbytes, axes)`, as `restride.memory.allocation` has it."""
    expects_repeats = False
    """Whether even the first call of a kind should get a template."""

    def read(self, engine: Any, arrays: Arrays) -> Any:
        """The arrays' addresses, layouts, distinct dtypes and number of groups.

        None if generated code cannot read them, in which case `views` is tried.
        """
        return engine.read_arrays(arrays)

    def views(self, arrays: Arrays) -> Arrays | None:
        """NumPy arrays over the same memory, or None if the bytes of one are not its values."""
        return arrays if set(map(type, arrays)) <= {np.ndarray} else None

    def address(self, result: Array) -> Any:
        """Where a new array starts. The engine takes a NumPy array in place of its address."""
        return result

    def are_tiny(self, arrays: Arrays) -> bool:
        return sum([x.size for x in arrays if type(x) is np.ndarray]) <= tuning.TINY_ITEMS

    def suits_own_functions(self, arrays: Arrays) -> bool:
        """Whether the library's functions would keep these arrays' bits, and record nothing."""
        return True

    def as_result(self, x: Array, operand: Array) -> Array | None:
        """What such a function returned, if that is in C order and in memory of its own."""
        return x if x is not operand and x.flags.owndata and x.flags.c_contiguous else None

    def promoted(self, request: Request, dtypes: Any, dtype: Any, out: Any) -> Any:
        """The dtype to cast to, or None if only the library itself can make the cast.

        `dtypes` are the operands' distinct ones, and `out` those of the NumPy views of `out=`.
        """
        first = dtypes[0]
        if dtype is None and not request.promotes:
            return first
        # Promotion would swap bytes or close a record's gaps, which an `out` may not want.
        if dtype is None and len(dtypes) == 1 and (first.isbuiltin == 1 or out == dtypes):
            return first
        return common_dtype(dtypes, dtype)

    def numpy_dtype(self, dtype: Any) -> DType:
        return dtype  # type: ignore[no-any-return]

    def own_dtype(self, dtype: DType) -> Any:
        return dtype


def check_out(results: Operands, out: Operands) -> None:
    """Raise unless `out` has the sizes and dtypes of `results`."""
    if regrouped(results) == regrouped(out):
        return
    wanted, given = one_by_one(results), one_by_one(out)
    if len(wanted) != len(given):
        raise ValueError(f"out must hold {len(wanted)} arrays, got {len(given)}")
    for number, (result, array) in enumerate(zip(wanted, given, strict=True)):
        name = "out" if len(wanted) == 1 else f"out[{number}]"
        if array.dims != result.dims:
            raise ValueError(f"{name} has shape {array.dims}, but the result has {result.dims}")
        if array.dtype != result.dtype:
            raise TypeError(
                f"{name} has dtype {array.dtype}, but the result has {result.dtype}; "
                "pass dtype=out.dtype to cast"
            )
