"""A request worked out for arrays in plain CPU memory, whichever library holds them."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from restride.adapters.base import Order, check_out
from restride.adapters.orders import check_order, dense_outputs
from restride.adapters.overlap import overlaps_itself
from restride.engines.binding import bind
from restride.engines.moves import Memory, operands_of
from restride.engines.passes import Pass
from restride.plans.casting import Casting, check_casts
from restride.plans.operands import DType
from restride.plans.plan import Request
from restride.settings import Settings

MANY_GROUPS = 32
SMALL_GROUP = 32 << 10
"""Many unlike operands of fewer bytes than this cost more to plan than to copy one by one."""


class Transfer:
    """Checks everything that does not depend on addresses, so that a cache can skip all of it.

    Attributes:
        destinations: How the results lie: as `out` does, or dense in the order asked for.
        moves: What writes them, or None where the array's library has to run the plan's steps.
    """

    def __init__(
        self,
        request: Request,
        sources: Memory,
        out: Memory | None,
        dtype: DType | None,
        casting: Casting,
        order: Order,
        settings: Settings,
    ) -> None:
        check_order(order)
        operands = operands_of(sources)
        check_casts(operands, dtype, casting)
        self.plan = plan = request.plan(operands, dtype)
        self.nbytes = sum([group.nbytes for group in plan.outputs])
        if self.nbytes >= 1 << 63:
            raise ValueError(f"the result would take {self.nbytes} bytes, and the limit is 2^63")
        if out is None:
            self.destinations = dense_outputs(plan, sources[0], order)
        else:
            check_out(plan.outputs, operands_of(out))
            if any(map(overlaps_itself, out)):
                raise ValueError("out overlaps itself, so its items cannot differ; drop out=")
            self.destinations = out

        self.moves: Pass | None = None
        if self._suits_moves(sources, into_out=out is not None):
            self.moves = bind(plan, sources, self.destinations, settings)

    def _suits_moves(self, sources: Memory, into_out: bool) -> bool:
        dtypes = {run.dtype for run in (*sources, *self.destinations)}
        if any(dtype.hasobject or not dtype.itemsize for dtype in dtypes):
            return False
        # Casts of anything but numbers can fail halfway, and must not have written by then.
        if len(dtypes) > 1 and not all(map(_is_number, dtypes)):
            return False
        if (dtype := dtypes.pop()).names:
            return not (into_out and _field_bytes(dtype) != dtype.itemsize)
        groups = max(len(sources), len(self.destinations))
        return groups < MANY_GROUPS or self.nbytes >= groups * SMALL_GROUP


Prepared = TypeVar("Prepared")


def cached_by_memory(prepare: Callable[..., Prepared]) -> Callable[[int], Callable[..., Prepared]]:
    """Cache `prepare`. The result picks a cache by the number of runs, since long keys are big."""
    few, many = lru_cache(maxsize=1024)(prepare), lru_cache(maxsize=8)(prepare)
    return lambda runs: few if runs < MANY_GROUPS else many if runs < 4096 else prepare


def _is_number(dtype: DType) -> bool:
    from_ml_dtypes = dtype.kind == "V" and not issubclass(dtype.type, np.void)
    # A cast to long double leaves stale bytes in its padding.
    return (dtype.kind in "biufc" and dtype.char not in "gG") or from_ml_dtypes


def _field_bytes(dtype: np.dtype[Any]) -> int:
    """The bytes of an item that belong to a field. The rest may be a view's hidden fields."""
    if dtype.subdtype:
        return _field_bytes(dtype.base) * (dtype.itemsize // max(1, dtype.base.itemsize))
    if dtype.names is None:
        return dtype.itemsize
    return sum(_field_bytes(dtype[name]) for name in dtype.names)
