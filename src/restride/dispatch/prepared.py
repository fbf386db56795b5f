"""The prepared call: one cache, of templates that are decided once and bound on every call."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

from restride import native
from restride.dispatch.adapter import PlainAdapter
from restride.dispatch.decisions import ON_VIEWS, Decider, Decision, Kind
from restride.moves.moves import operands_of
from restride.moves.symbols import Trace
from restride.native import tuning
from restride.native.codegen.targets import target_for
from restride.native.layouts import CONTEXT, NO_TABLE, Reader, items_of
from restride.plans.casting import Casting
from restride.plans.joins import Block, joining_of
from restride.plans.operands import DType
from restride.plans.orders import Order
from restride.plans.plan import Request
from restride.plans.scaling import working_dtype
from restride.settings import Isa
from restride.threads import NO_FORK

Bound = tuple[Kind, bytearray, int, tuple[int, ...]]
"""A kind, the program's code, the bytes that it writes, and the template's extras."""

_DEFERRED: Bound = ON_VIEWS, NO_TABLE, 0, ()

UNSEEN = Kind("views")
"""The kind of a call that has no template yet, and is not worth making one for."""

_template_bytes = 0
_latest_misses: deque[object] = deque(maxlen=tuning.LATEST_MISSES)


class Keywords(NamedTuple):
    """What a call's keywords mean to a `Decider`. `move` passes a plain tuple, which is quicker."""

    out_dtypes: tuple[DType, ...] | None = None
    keeps_gaps: bool = False
    casting: Casting = "unsafe"
    order: Order = "C"
    scales: bool = False


class _UntracedError(Exception):
    """No template fits, and tracing was not allowed."""


class PreparedCall:
    """The templates of one request on given dtypes. Code that it binds is valid while it lives."""

    def __init__(
        self,
        adapter: PlainAdapter,
        request: Request,
        dtypes: tuple[Any, ...],
        dtype: Any,
        isa: Isa,
        keywords: Keywords,
    ) -> None:
        self._engine = native.loaded
        self._request = request
        self._dtypes = tuple(map(adapter.numpy_dtype, dtypes))
        self._dtype = adapter.numpy_dtype(dtype)
        self._isa = isa
        self._keywords = keywords
        self._host = adapter.host
        self.moves_objects = self._dtype.kind == "O"
        self._mark = object()  # It stands for this call among the misses, and keeps nothing alive.
        self.whole = self._engine.Templates()
        self._last_miss = NO_TABLE
        self._misses = self._missed_bytes = self._traces = 0

    @cached_property
    def workings(self) -> set[DType]:
        """The dtypes in which it scales."""
        return {working_dtype(source, self._dtype) for source in self._dtypes}

    def _start_deciding(self) -> None:
        """Kept out of `__init__`, since many requests are never traced."""
        engine, request = self._engine, self._request
        self._decider = Decider(
            request,
            self._dtypes,
            self._dtype,
            *self._keywords,
            programs=engine.program,
            target=target_for(self._isa),
            host=self._host,
        )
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
                return self._bind(groups, layouts, out_groups, outs, sizes, traces=False)
            except _UntracedError:
                pass
        if may_skip and not self._is_worth_tracing(layouts, sizes):
            return UNSEEN, NO_TABLE, 0, ()
        with NO_FORK:
            if not self._traces:
                self._start_deciding()
            self._misses = self._missed_bytes = 0
            self._traces += 1
        return self._bind(groups, layouts, out_groups, outs, sizes, traces=True)

    def _is_worth_tracing(self, layouts: bytearray, sizes: bytearray) -> bool:
        """It is if the call repeats or its request seems to, or once waiting has cost as much."""
        miss = layouts + sizes
        repeats = miss == self._last_miss
        self._last_miss = miss
        recurs = self._traces < tuning.EARLY_TRACES and self._mark in _latest_misses
        _latest_misses.append(self._mark)
        self._misses += 1
        self._missed_bytes += items_of(self._engine.summarise(layouts)) * self._dtype.itemsize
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
            # A finished plan stands behind the join. Raise unless the operands fit it.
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
            engine.append_starts(code, layouts, kind.pieces_axis)
        while kind.route == "groups" and not engine.bind_groups(self._group.entry, code, layouts):
            if not traces:
                raise _UntracedError
            decide = partial(decider.group, joining)
            self._trace(self._group, partial(self._next, decide, layouts, code))
        return bound

    def bind_listed(self, code: bytearray) -> None:
        """Complete a program that lists its moves."""
        listing = code.copy()
        while not self._engine.bind_groups(self._listed.entry, code, listing):
            self._trace(self._listed, partial(self._next, self._decider.listed, listing, code))

    def _bound(self, templates: Any, decide: Any, *tables: bytearray) -> Bound:
        """Bind to one of the templates. If none fits, trace `decide` to add one."""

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
        origin = Reader(code, place=CONTEXT).word()
        entry = Reader(table, trace, number=0, place=0, origin=origin)
        return decide(entry, Reader(code, trace, number=1, place=CONTEXT))

    def _trace(self, templates: Any, decide: Callable[[Trace], Decision]) -> None:
        global _template_bytes
        # If the trace is too long, pin its inputs. It then holds only for these very sizes.
        for trace in Trace(), Trace(pins=True):
            kind, program, extras = decide(trace)
            size = templates.add(trace, program.words, extras, replace(kind, memory=program.memory))
            if size:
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
            return [*program.explain()]
        tables = map(Reader, (self._engine.summarise(layouts), layouts, outs))
        program = decider.joined(joining, *tables).program
        if kind.route == "pieces":
            return [*program.explain()]
        first = self._next(partial(decider.group, joining), layouts, program.code, None).program
        return [*first.explain(), "  and likewise for each further group of like operands"]


prepared = lru_cache(maxsize=1024)(PreparedCall)
