"""Masked arrays: the data and the mask each make the same move."""

from dataclasses import replace

import numpy as np

from restride.adapters import array_like
from restride.adapters.base import Adapter, Array, Arrays, Options
from restride.plans.fill import ZERO
from restride.plans.joins import Block, Concat, Stack
from restride.plans.operands import Group
from restride.plans.plan import Request
from restride.plans.splits import Divide, Unstack
from restride.plans.transposes import AxisOrder

NUMPY = array_like.ADAPTER


class MaskedAdapter(Adapter):
    name = "numpy.ma"

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        if options.out is not None or not isinstance(
            request, AxisOrder | Concat | Stack | Block | Divide | Unstack
        ):
            raise TypeError(
                "out=, plans and packed buffers have no room for a mask; "
                "pass x.filled(), or x.data and x.mask in turn"
            )
        data = NUMPY.apply(request, tuple(map(np.ma.getdata, arrays)), options)
        if isinstance(request, Stack) and request.pad is not None:
            request = replace(request, pad=ZERO)
        masks = tuple(map(np.ma.getmaskarray, arrays))
        masks = NUMPY.apply(request, masks, Options(order=options.order))
        first = arrays[0]
        keeps_fill = np.ma.isMaskedArray(first) and first is not np.ma.masked
        fill = first.fill_value if keeps_fill and first.dtype == data[0].dtype else None
        hard = keeps_fill and first.hardmask
        return tuple(
            np.ma.MaskedArray(values, mask, fill_value=fill, hard_mask=hard)
            for values, mask in zip(data, masks, strict=True)
        )

    def group_of(self, array: Array) -> Group:
        return NUMPY.group_of(np.ma.getdata(array))

    def takes(self, other: Adapter) -> bool:
        return other in (self, NUMPY)


ADAPTER = MaskedAdapter()
