"""All that an adapter for another library may use. The architecture page explains each part.

Unlike the names in `restride` itself, these can change between releases.
"""

# Adapters, and the route that plain memory takes
from restride.dispatch.adapter import (
    DEFAULTS,
    Adapter,
    Array,
    Arrays,
    Options,
    PlainAdapter,
    check_out,
)
from restride.dispatch.array_api import ArrayApiAdapter
from restride.dispatch.call import move
from restride.dispatch.inspection import dense_program, explain
from restride.dispatch.numpy_arrays import ADAPTER as NUMPY
from restride.dispatch.numpy_arrays import NumPyAdapter, plain_array
from restride.dispatch.outs import writable_views
from restride.dispatch.registry import adapter_for
from restride.memory.overlap import check_apart, check_distinct_items
from restride.memory.views import owner_of, view_of
from restride.moves.fold import first_temporary
from restride.moves.moves import dense_strides, layout_of
from restride.native import engine_for, tuning

# Requests, plans and steps
from restride.plans import encodings, steps
from restride.plans.axes import SYMBOLIC_SIZES, inverse_permutation, with_size, wrap_axis
from restride.plans.casting import Casting, as_dtype, check_casts, is_float, keeps_values
from restride.plans.fill import Fill
from restride.plans.gathers import Take, check_index_range, int64_indices, refuse_indices
from restride.plans.joins import Concat, Stack
from restride.plans.operands import (
    Dims,
    DType,
    Group,
    Operands,
    listed,
    one_by_one,
    operand_count,
    regrouped,
)
from restride.plans.orders import Order, StoredAs, refuse_order, result_axes
from restride.plans.plan import Plan, Planned, Request
from restride.plans.relayouts import Relayout
from restride.plans.scaling import Scaling
from restride.plans.splices import Flip, Roll, Splice
from restride.plans.splits import SplitBy, Unstack
from restride.plans.transposes import AxisOrder, Copy, MoveAxis, SwapAxes, Transpose

# Running steps as a library's own operations
from restride.portable.encodings import run_encoding
from restride.portable.steps import Namespace
from restride.public.calls import TRACEABLE, scaling_of
from restride.public.joins import stack_request

# Settings and threads
from restride.settings import Host, Settings, current_settings, thread_count
from restride.threads import NO_FORK, import_late
