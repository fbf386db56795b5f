"""Write the leaves of an `out` tree: all of them or, if one is bad, none."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

from restride import native
from restride.dispatch.adapter import Array, Arrays, Options, check_out
from restride.dispatch.registry import adapter_for, common_adapter
from restride.dispatch.stores import check_stores_apart
from restride.memory.overlap import check_apart
from restride.plans.plan import Request
from restride.plans.transposes import Copy
from restride.public.calls import run, scaling_of
from restride.tree.structure import Structure, map_leaves


class Call(NamedTuple):
    request: Request
    arrays: Arrays
    out: Array
    dtype: Any = None
    casting: Any = "same_kind"
    order: Any = "C"
    scale: Any = None
    offset: Any = None

    def run(self, out: Arrays | None) -> Array:
        options = Options(out, self.dtype, self.casting, self.order if out else "C")
        return run(self.request, self.arrays, options, self.scale, self.offset)[0]

    def rehearse(self) -> Any:
        scaling, casting = scaling_of(self.scale, self.offset, self.casting)
        options = Options((self.out,), self.dtype, casting, self.order)
        adapter = common_adapter(self.arrays, options.out)
        return adapter.rehearse(self.request, self.arrays, options, scaling)


def write_all(calls: Sequence[Call], structure: Structure) -> None:
    """A leaf goes straight to its place if it is sure to get there, and else by a temporary."""
    tables = map_leaves(Call.rehearse, structure, calls)
    is_direct = list(map(bool, tables))
    for first, second in permutations([n for n, found in enumerate(tables) if found], 2):
        if is_direct[first] and is_direct[second] and _overwrites(tables[second], tables[first]):
            is_direct[first] = False

    ready = map_leaves(_checked, structure, calls, is_direct)
    check_apart([view for _, view in ready if view is not None])
    check_stores_apart(tuple([call.out for call in calls]))
    for call, goes_direct in zip(calls, is_direct, strict=True):
        if goes_direct:
            call.run((call.out,))
    for call, (result, _) in zip(calls, ready, strict=True):
        if result is not None:
            run(Copy(), (result,), Options((call.out,)))


def _overwrites(writer: Any, reader: Any) -> bool:
    """Whether one rehearsed call's `out` overlaps another's input."""
    addresses, layouts, _, _ = reader
    _, _, out_addresses, outs = writer
    return bool(native.loaded.overlap(addresses, layouts, out_addresses, outs))


def _checked(call: Call, is_direct: bool) -> tuple[Array | None, Any]:
    """The call's temporary if it needs one, and the memory of its `out` if that is plain."""
    adapter = adapter_for(type(call.out))
    result = None
    if not is_direct:
        result = call.run(None)
        source = adapter_for(type(result))
        check_out((source.group_of(result),), (adapter.group_of(call.out),))
        source.check_source(result)
    return result, adapter.checked_memory(call.out)
