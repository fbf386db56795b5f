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
    tables = map_leaves(Call.rehearse, calls, structure)
    for first, second in permutations([n for n, found in enumerate(tables) if found], 2):
        if (
            tables[first]
            and tables[second]
            and native.loaded.overlap(*tables[first][:2], *tables[second][2:])
        ):
            tables[first] = None  # The second would overwrite its input.

    def checked(pair: tuple[Call, Any]) -> tuple[Array, Any]:
        call, is_direct = pair
        adapter, result = adapter_for(type(call.out)), None if is_direct else call.run(None)
        if not is_direct:
            check_out((adapter_for(type(result)).group_of(result),), (adapter.group_of(call.out),))
            adapter_for(type(result)).check_source(result)
        return result, adapter.checked_memory(call.out)

    ready = map_leaves(checked, list(zip(calls, tables, strict=True)), structure)
    check_apart([view for _, view in ready if view is not None])
    check_stores_apart(tuple([call.out for call in calls]))
    for call, found in zip(calls, tables, strict=True):
        if found:
            call.run((call.out,))
    for call, (result, _) in zip(calls, ready, strict=True):
        if result is not None:
            run(Copy(), (result,), Options((call.out,)))
