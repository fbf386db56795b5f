"""The prepared call: one cache, of templates that are decided once and bound on every call."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

from restride import native
from restride.dispatch.adapter import PlainAdapter
from restride.dispatch.decisions import ON_VIEWS, Decider, Decision, Kind
from restride.moves.moves import operands_of
from restride.moves.symbols import Trace
from restride.native import tuning
from restride.native.codegen.targets import target_for
from restride.native.layouts import CONTEXT, NO_TABLE, Reader, items_of
from restride.plans.joins import Block, joining_of
from restride.plans.operands import DType
from restride.plans.plan import Request
from restride.plans.scaling import working_dtype
from restride.settings import Isa
from restride.threads import NO_FORK

Bound = tuple[Kind, bytearray, int, tuple[int, ...]]
"""A kind, the program's code, the bytes that it writes, and the template's extras."""

_DEFERRED: Bound = ON_VIEWS, NO_TABLE, 0, ()

UNSEEN = Kind("views")
"""That of a call which has no template yet, and is not worth making one for."""

_template_bytes = 0
_latest_misses: deque[int] = deque(maxlen=tuning.LATEST_MISSES)


class _UntracedError(Exception):
    pass


class PreparedCall:
    """The code that it binds is valid only while it lives."""

    def __init__(
        self,
        adapter: PlainAdapter,
        request: Request,
        dtypes: tuple[Any, ...],
        dtype: Any,
        isa: Isa,
        keywords: tuple[Any, ...],
    ) -> None:
        """`keywords` are the fields of a `Decider` from `out_dtypes` to `scales`."""
        self._engine, self._request, self._isa = native.loaded, request, isa
        self._types = tuple(map(adapter.numpy_dtype, dtypes)), adapter.numpy_dtype(dtype)
        self._keywords, self._host = keywords, adapter.host
        self.moves_objects = self._types[1].kind == "O"
        self.whole = self._engine.Templates()
        self._missed, self._misses, self._missed_bytes, self._traces = NO_TABLE, 0, 0, 0

    @cached_property
    def workings(self) -> set[DType]:
        """The dtypes in which it scales."""
        sources, result = self._types
        return {working_dtype(source, result) for source in sources}

    def _start_deciding(self) -> None:
        """Many requests never get this far."""
        engine, request = self._engine, self._request
        self._decider = Decider(
            request,
            *self._types,
            *self._keywords,
            engine.program,
            target_for(self._isa),
            self._host,
        )  # type: ignore[call-arg]
        self._joining = joining_of(request)
        # A block is planned an operand at a time, however alike they are.
        self._is_wide = (
            isinstance(request, Block)
            and sum(map(sum, request.list_lengths[:1])) > tuning.MOST_GROUPS
        )
        self._joined, self._group, self._listed = (engine.Templates() for _ in range(3))

    def bind(
        self,
        groups: int,
        layouts: bytearray,
        out_groups: int,
        outs: bytearray,
        sizes: bytearray,
        may_skip: bool = False,
    ) -> Bound:
        """With `may_skip`, a call of a kind that may never come again is left `UNSEEN`."""
        if self._traces:
            try:
                return self._bind(groups, layouts, out_groups, outs, sizes, False)
            except _UntracedError:
                pass
        if may_skip and not self._is_worth_tracing(layouts, sizes):
            return UNSEEN, NO_TABLE, 0, ()
        with NO_FORK:
            if not self._traces:
                self._start_deciding()
            self._misses, self._missed_bytes, self._traces = 0, 0, self._traces + 1
        return self._bind(groups, layouts, out_groups, outs, sizes, True)

    def _is_worth_tracing(self, layouts: bytearray, sizes: bytearray) -> bool:
        """It is if the call repeats or its request seems to, or once waiting has cost as much."""
        repeats, self._missed = layouts + sizes == self._missed, layouts + sizes
        recurs = self._traces < tuning.EARLY_TRACES and id(self) in _latest_misses
        _latest_misses.append(id(self))
        self._misses += 1
        self._missed_bytes += items_of(self._engine.summarise(layouts)) * self._types[1].itemsize
        has_waited = self._misses >= tuning.MOST_MISSES or self._missed_bytes >= tuning.TRACE_FROM
        return repeats or recurs or has_waited

    def _bind(
        self,
        groups: int,
        layouts: bytearray,
        out_groups: int,
        outs: bytearray,
        sizes: bytearray,
        traces: bool,
    ) -> Bound:
        engine, decider, joining = self._engine, self._decider, self._joining
        whole = decider.whole if traces else None
        if joining is None or groups == 1:
            if self._is_wide or max(groups, out_groups) > tuning.MOST_GROUPS:
                return _DEFERRED
            return self._bound(self.whole, whole, layouts, outs, sizes)

        if joining is not decider.request:
            decider.request.steps(operands_of(Reader(layouts).groups(decider.dtypes)))
        tables = engine.summarise(layouts), layouts, outs
        bound = engine.bind(self._joined.entry, *tables) or self._bound(
            self._joined, partial(decider.joined, joining) if traces else None, *tables
        )
        kind, code, _, _ = bound
        if kind.route == "views" and max(groups, out_groups) <= tuning.MOST_GROUPS:
            return self._bound(self.whole, whole, layouts, outs, sizes)
        if kind.is_narrow:
            together = self._bound(self.whole, whole, layouts, outs, sizes)
            if together[0].is_narrow:
                return together
        if kind.route == "pieces":
            engine.append_starts(code, layouts, kind.detail)
        while kind.route == "groups" and not engine.bind_groups(self._group.entry, code, layouts):
            if not traces:
                raise _UntracedError
            self._trace(
                self._group, partial(self._next, partial(decider.group, joining), layouts, code)
            )
        return bound

    def bind_listed(self, code: bytearray) -> None:
        """Complete a program that lists its moves."""
        listing = code.copy()
        while not self._engine.bind_groups(self._listed.entry, code, listing):
            self._trace(self._listed, partial(self._next, self._decider.listed, listing, code))

    def _bound(self, templates: Any, decide: Any, *tables: bytearray) -> Bound:
        def on_tables(trace: Trace | None) -> Any:
            return decide(*[Reader(table, trace, number) for number, table in enumerate(tables)])

        while not (bound := self._engine.bind(templates.entry, *tables)):
            if decide is None:
                raise _UntracedError
            self._trace(templates, on_tables)
        return bound  # type: ignore[no-any-return]

    @staticmethod
    def _next(
        decide: Callable[..., Decision], table: bytearray, code: bytearray, trace: Trace | None
    ) -> Decision:
        """Decide for the entry of the table at which the program's context stands."""
        entry = Reader(table, trace, 0, place=0, origin=Reader(code, place=CONTEXT).word())
        return decide(entry, Reader(code, trace, 1, CONTEXT))

    def _trace(self, templates: Any, decide: Callable[[Trace], Decision]) -> None:
        global _template_bytes
        for trace in Trace(), Trace(pins=True):
            kind, program, extras = decide(trace)
            if size := templates.add(
                trace, program.words, extras, replace(kind, memory=program.memory)
            ):
                break
        _template_bytes += size
        if _template_bytes > tuning.TEMPLATE_BYTES:
            _template_bytes = 0
            prepared.cache_clear()

    def explain(self, kind: Kind, layouts: bytearray, outs: bytearray) -> list[str]:
        """The moves of a call that bound to this kind, or of its first group."""
        decider, joining = self._decider, self._joining
        if joining is None or kind.route not in ("pieces", "groups"):
            program = decider.whole(Reader(layouts), Reader(outs), Reader(NO_TABLE)).program
            return program.explain()  # type: ignore[no-any-return]
        tables = map(Reader, (self._engine.summarise(layouts), layouts, outs))
        program = decider.joined(joining, *tables).program
        if kind.route == "pieces":
            return program.explain()  # type: ignore[no-any-return]
        first = self._next(partial(decider.group, joining), layouts, program.code, None).program
        return [*first.explain(), "  and likewise for each further group of like operands"]


prepared = lru_cache(maxsize=1024)(PreparedCall)
