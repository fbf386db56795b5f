"""Masked arrays: the data and the mask each make the same move."""

from collections.abc import Callable
from functools import partial

import numpy as np

from restride.dispatch.adapter import Adapter, Array, Arrays, Options
from restride.dispatch.numpy_arrays import ADAPTER as NUMPY
from restride.plans.casting import Casting
from restride.plans.fill import ZERO, Fill
from restride.plans.operands import DType, Group
from restride.plans.plan import Planned, Request
from restride.plans.relayouts import Relayout
from restride.plans.scaling import Scaling


class MaskedAdapter(Adapter):
    name = "numpy.ma"

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        return self._with_masks(NUMPY.apply, request, arrays, options)

    def apply_scaled(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling
    ) -> Arrays:
        move = partial(NUMPY.apply_scaled, scaling=scaling)
        return self._with_masks(move, request, arrays, options)

    def _with_masks(
        self, move: Callable[..., Arrays], request: Request, arrays: Arrays, options: Options
    ) -> Arrays:
        if options.out is not None or isinstance(request, Planned | Relayout):
            raise TypeError(
                "out=, plans and packed buffers have no room for a mask; "
                "pass x.filled(), or x.data and x.mask in turn"
            )
        mask_request = request.with_fills(lambda fill: Fill(fill.is_masked))
        request = request.with_fills(lambda fill: ZERO if fill.is_masked else fill)
        data = move(request, tuple(map(np.ma.getdata, arrays)), options)
        masks = tuple(map(np.ma.getmaskarray, arrays))
        masks = NUMPY.apply(mask_request, masks, Options(order=options.order))
        masked = (x for x in arrays if np.ma.isMaskedArray(x) and x is not np.ma.masked)
        model = next(masked, np.ma.array(0))
        return tuple(
            np.ma.MaskedArray(
                values,
                mask,
                fill_value=_fill_value(model, values.dtype, options.casting),
                hard_mask=model.hardmask,
            )
            for values, mask in zip(data, masks, strict=True)
        )

    def group_of(self, array: Array) -> Group:
        return NUMPY.group_of(np.ma.getdata(array))

    def takes(self, other: Adapter) -> bool:
        return other in (self, NUMPY)


def _fill_value(model: Array, dtype: DType, casting: Casting) -> Array:
    """That of `model` in the result's dtype, or None for the dtype's own default."""
    value = model.fill_value
    if model.dtype == dtype:
        return value
    if Fill(value) == Fill(np.ma.empty(0, model.dtype).fill_value):
        return None
    try:
        return Fill(value).item(dtype)
    except ValueError:
        if casting == "unsafe":
            return None
    raise ValueError(
        f"{dtype} cannot hold the fill_value {value}; set another first, "
        "or pass casting='unsafe' to take NumPy's default"
    )


ADAPTER = MaskedAdapter()
