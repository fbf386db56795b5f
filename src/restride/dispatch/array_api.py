"""Arrays of any library that follows the array API standard."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_writeable_array
from numpy.typing import NDArray

from restride.dispatch.adapter import Adapter, Array, Arrays, Options, check_out
from restride.dispatch.numpy_arrays import ADAPTER as NUMPY
from restride.dispatch.outs import writable_views
from restride.dispatch.registry import adapter_for
from restride.memory.overlap import check_apart
from restride.memory.views import view_of
from restride.plans.casting import as_dtype
from restride.plans.gathers import int64_indices
from restride.plans.operands import Group, regrouped
from restride.plans.orders import refuse_order
from restride.plans.plan import Plan, Request
from restride.plans.transposes import Copy
from restride.portable.steps import Namespace


class ArrayApiAdapter(Adapter):
    """Runs plans on the portable engine. An adapter with a faster route overrides `run`."""

    name = "an array-API library"

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        refuse_order(options.order, self.name)
        plan = self.plan(request, arrays, options)
        if options.out is None:
            return self.run(plan, arrays)

        if all(type(out) is type(arrays[0]) and is_writeable_array(out) for out in options.out):
            check_out(plan.outputs, tuple(map(self.group_of, options.out)))
            for out, result in zip(options.out, self.run(plan, arrays), strict=True):
                out[...] = result
            return options.out
        views = writable_views(options.out)
        check_out(plan.outputs, tuple(map(NUMPY.group_of, views)))
        check_apart(views)
        for out, result in zip(options.out, self.run(plan, arrays), strict=True):
            NUMPY.apply(Copy(), (np.asarray(result),), Options((out,)))
        return options.out

    def plan(self, request: Request, arrays: Arrays, options: Options) -> Plan:
        xp = self.namespace(arrays)
        operands = regrouped(map(self.group_of, arrays))
        dtype = options.dtype
        if dtype is None and request.promotes:
            dtype = self.promoted(arrays, xp)
        return request.plan(operands, None if dtype is None else as_dtype(dtype), options.casting)

    def run(self, plan: Plan, arrays: Arrays) -> Arrays:
        return tuple(self.executor(arrays).run_to_new_arrays(plan, arrays))

    def executor(self, arrays: Arrays) -> Namespace:
        return Namespace(self.namespace(arrays))

    def to_numpy(self, array: Array, name: str) -> NDArray[Any]:
        return np.from_dlpack(array, device="cpu")

    def readable_view(self, x: Array) -> NDArray[Any]:
        return self.to_numpy(x, "the input")

    def as_indices(self, indices: Any) -> Array:
        return int64_indices(adapter_for(type(indices)).to_numpy(indices, "indices"))

    def namespace(self, arrays: Arrays) -> Any:
        first = array_namespace(arrays[0])
        for number, array in enumerate(arrays):
            if type(array) is not type(arrays[0]) and array_namespace(array) is not first:
                raise TypeError(
                    f"operand {number} belongs to {array_namespace(array).__name__}, but operand 0 "
                    f"to {first.__name__}; convert them to one library first"
                )
        return first

    def promoted(self, arrays: Arrays, xp: Any) -> Any:
        dtype = arrays[0].dtype
        for number, array in enumerate(arrays):
            try:
                dtype = dtype if array.dtype == dtype else xp.result_type(dtype, array.dtype)
            except TypeError as error:
                raise TypeError(
                    f"operand {number} is {array.dtype}, which has no common type with {dtype}; "
                    "pass dtype="
                ) from error
        return dtype

    def group_of(self, array: Array) -> Group:
        return Group(tuple(array.shape), as_dtype(array.dtype))

    def writable_view(self, out: Array) -> NDArray[Any]:
        if not is_writeable_array(out):
            return super().writable_view(out)
        view = np.from_dlpack(out, copy=False)  # NumPy 2.1 marks it read-only.
        return view_of(view, 0, view.shape, view.strides, view.dtype)


ADAPTER = ArrayApiAdapter()
