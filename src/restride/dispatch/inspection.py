"""What a plan would do on the one route, without running it: in words, or as a program."""

import numpy as np

from restride import native
from restride.dispatch.adapter import Arrays, Options, PlainAdapter
from restride.dispatch.call import NO_OUT, views_for
from restride.dispatch.decisions import has_kernels, is_movable
from restride.dispatch.on_views import ViewCall
from restride.dispatch.outs import writable_views
from restride.dispatch.prepared import Keywords, prepared
from restride.moves.fold import dense, fold
from restride.native import tuning
from restride.native.codegen.targets import target_for
from restride.native.layouts import NO_TABLE, layouts_table
from restride.plans.operands import operand_count
from restride.plans.plan import Plan, Planned, Request
from restride.settings import Settings, current_settings


def explain(
    adapter: PlainAdapter, request: Request, arrays: Arrays, options: Options
) -> list[str] | None:
    """How `move` would run a finished plan, were the arrays not tiny."""
    out, _, casting, order = options
    if (sources := adapter.views(arrays)) is None:
        return None
    settings = current_settings()
    host, dtype = adapter.host, sources[0].dtype
    views = out and writable_views(out)
    threads, _ = host.threads()
    on_views = ViewCall(request, sources, views, dtype, out is not None, casting, order)
    if (engine := native.engine_for(settings)) and (found := engine.read_arrays(sources)):
        _, layouts, dtypes, groups = found
        _, outs, out_dtypes, out_groups = (views and engine.read_arrays(views)) or NO_OUT
        keywords = Keywords(out_dtypes, out is not None, casting, order)
        call = prepared(views_for(host), request, dtypes, dtype, settings.isa, keywords)
        kind, _, nbytes, _ = call.bind(groups, layouts, out_groups, outs, NO_TABLE)
        if kind.route == "halves":
            head, tail = kind.halves
            (between,) = head.finished.outputs
            first = explain(views_for(host), head, sources, Options()) or []
            temporary = np.empty(between.dims, between.dtype)
            second = explain(views_for(host), tail, (temporary,), options) or []
            return [*first, f"a temporary of {between.nbytes:,} bytes", *second]
        if kind.route != "views":
            partitions = max(1, nbytes // tuning.PARTITION)
            threads = max(1, min(threads, nbytes // tuning.THREAD_FROM))
            lines = [f"native engine, {nbytes:,} bytes written", *call.explain(kind, layouts, outs)]
            return [*lines, f"  partitions: up to {partitions}; threads: {threads}"]
    if (moves := on_views.moves(host)) is None:
        return ["NumPy runs each step, on one thread"]
    return [
        f"portable engine, {sum([each.nbytes for each in moves]):,} bytes written",
        *(f"  loops: {' '.join(map(str, each.loops))}" for each in moves[:8]),
        f"  kernel: assignment in blocks of {tuning.PORTABLE_BLOCK:,} bytes; threads: {threads}",
    ]


def dense_program(plan: Plan, settings: Settings) -> tuple[bytearray, object] | None:
    """The code for C-ordered operands and what must outlive it, if the plan is one program."""
    sources, engine = dense(plan.inputs), native.engine_for(settings)
    dtypes = tuple({group.dtype: None for group in plan.inputs})
    adapter = views_for(PlainAdapter.host)
    call = prepared(adapter, Planned(plan), dtypes, dtypes[0], settings.isa, Keywords())
    layouts = layouts_table(sources, dtypes)
    kind, code, _, _ = call.bind(len(sources), layouts, 0, NO_TABLE, NO_TABLE)
    if kind.route != "views":
        return None if kind.route == "halves" else (code, call)
    moves, target = fold(plan, sources, dense(plan.outputs)), target_for(settings.isa)
    if not is_movable(plan, keeps_gaps=False) or not has_kernels(moves, engine.program, target):
        return None
    program = engine.program.program_for(moves, operand_count(plan.inputs), target)
    return program.code, program.memory
