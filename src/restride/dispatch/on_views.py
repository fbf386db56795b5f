"""Calls that no one program does, carried out on NumPy's views of their memory."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from restride.dispatch.adapter import Arrays
from restride.dispatch.decisions import (
    are_movable,
    destinations_of,
    has_kernels,
    is_movable,
    suits_blocks,
)
from restride.memory.mapped import map_of
from restride.moves.fold import NeedsTemporaryError, fold
from restride.moves.moves import Move, memory_of, operands_of
from restride.native import engine_for, tuning
from restride.native.codegen.targets import target_for
from restride.plans.casting import Casting, check_casts
from restride.plans.encodings import Encoding
from restride.plans.gathers import Gather
from restride.plans.joins import Block, Concat
from restride.plans.operands import Dims, DType, Group, total_bytes
from restride.plans.orders import Order, result_axes
from restride.plans.plan import Plan, Request
from restride.plans.scaling import Scaling
from restride.plans.splices import Splice
from restride.plans.steps import Cast, Join, Pad, Reshape
from restride.plans.transposes import Copy
from restride.plans.values import assign
from restride.portable.moves import run_moves
from restride.portable.steps import Namespace
from restride.settings import Host, Settings
from restride.stores.loop import BlockedCopy, Copier
from restride.stores.regrouping import regrouping_of
from restride.stores.store import InMemory

Runner = Callable[[tuple[Any, ...], Host], None]
"""Takes the operands, sources first, as NumPy arrays or addresses."""


def runner_for(
    moves: list[Move], sources: int, settings: Settings, is_once: bool = False
) -> Runner:
    """On kernels if there are any for these moves, and else as NumPy's assignments.

    Moves that run only once get a new kernel only if they are large enough to repay compiling it.
    """
    engine = engine_for(settings)
    nbytes = sum([move.nbytes for move in moves])
    program = None
    if engine and has_kernels(moves, engine.program, target := target_for(settings.isa)):
        with engine.if_worth_compiling(nbytes / tuning.COMPILE_FROM) if is_once else nullcontext():
            program = engine.program.program_for(moves, sources, target)
    if program is None:
        return lambda operands, host: run_moves(moves, operands[:sources], operands[sources:], host)
    kept = program.code, program.memory  # The code points into the memory, so hold both.
    return lambda operands, host: engine.run(kept[0], nbytes, operands, host)


def any_mapped(arrays: Arrays) -> bool:
    return any(type(x) is np.ndarray and map_of(x) for x in arrays)


def copy_mapped(
    copy: Copier, plan: Plan, source: Any, destination: Any, scaling: Scaling | None = None
) -> None:
    """For a plan that `suits_blocks`."""
    mapping = regrouping_of(plan)
    assert mapping
    BlockedCopy(mapping, [InMemory(source)], InMemory(destination)).run(copy, scaling)


def zero_gaps(result: Any) -> None:
    """Clear a new array of records, since assignment leaves the bytes between fields stale."""
    if result.dtype.names and not result.dtype.hasobject:
        result.view(f"V{result.itemsize}")[...] = b""


class _Row(NamedTuple):
    """An innermost list of a `block`, and the sizes that it joins to."""

    arrays: Arrays
    dims: Dims


class ViewCall:
    """A call that is planned anew. Making one checks all that does not depend on addresses."""

    def __init__(
        self,
        request: Request,
        sources: Arrays,
        out: Arrays | None,
        dtype: DType,
        keeps_gaps: bool,
        casting: Casting,
        order: Order,
    ) -> None:
        self.sources = sources
        self._keeps_gaps = keeps_gaps
        self._is_new = out is None
        self.rows: list[_Row] = []
        if isinstance(request, Block) and len(sources) > tuning.MOST_GROUPS:
            dtypes = set(map(attrgetter("dtype"), sources))
            check_casts(tuple(Group((), old) for old in dtypes), dtype, casting)
            if are_movable({dtype, *dtypes}, keeps_gaps):
                self.rows = _rows_of(request, sources)
        if isinstance(request, Block) and self.rows:
            # Plan only how the rows fit together. Each is then a concat of its own.
            self.layouts = memory_of(self.rows[0].arrays[:1])
            of_rows = Block(((1,) * len(self.rows), *request.list_lengths[1:]))
            self.plan = of_rows.plan(tuple([Group(row.dims, dtype) for row in self.rows]))
        else:
            self.layouts = memory_of(sources)
            self.plan = request.plan(operands_of(self.layouts), dtype, casting)
        self.axes = result_axes(self.plan, self.layouts[0].strides, order)
        given = None if out is None else memory_of(out)
        self.destinations = destinations_of(self.plan.outputs, given, self.axes)

    def moves(self, host: Host) -> list[Move] | None:
        """None where NumPy has to run the steps, or would finish them before these were found."""
        plan = self.plan
        groups = max(len(self.layouts), len(self.destinations))
        nbytes, dtype = total_bytes(plan.outputs), plan.outputs[0].dtype
        if plan.has(Encoding, Gather) or not is_movable(plan, self._keeps_gaps):
            return None
        is_small = self._effort(nbytes) < tuning.FOLD_FROM + groups * tuning.FOLD_FROM_EACH
        if not self._is_new and nbytes > tuning.TEMPORARY_UP_TO + groups * tuning.LONG_SPLIT:
            is_small = False
        # NumPy's steps would not copy the bytes between fields, or beside a long double's.
        if is_small and dtype.names is None and dtype.char not in "gG":
            return None
        try:
            return fold(plan, self.layouts, self.destinations, host.saturated)
        except NeedsTemporaryError:
            return None

    def _effort(self, nbytes: int) -> int:
        """How long NumPy would take over the steps, in bytes of a plain copy."""
        plan = self.plan
        dims, dtype, strides, _ = self.layouts[0]
        followed: list[float] = list(strides)
        for step, inputs in plan.steps_with_inputs():
            followed = step.follow(followed, inputs[0])
        has_rows = followed[-1:] == [dtype.itemsize] and dims[-1:] >= (tuning.WIDE_ROW,)
        passes = 1 + sum([isinstance(step, Pad | Splice) for step in plan.steps])
        lone_items = 0 if has_rows else nbytes // max(1, dtype.itemsize)
        return passes * nbytes + lone_items * tuning.LONE_ITEM_COST

    def write(self, results: Arrays, views: Any, settings: Settings, is_once: bool = False) -> None:
        """`views` is the adapter that makes the calls within this one."""
        plan, sources = self.plan, self.sources
        inner, host = views.inner, views.host
        if self.rows:
            windows = Namespace().run(plan.inverse, results)
            for row, window in zip(self.rows, windows, strict=True):
                inner(Concat(-1), row.arrays, (window,))
        elif self._goes_piece_by_piece(results):
            pieces = Namespace().run(plan.without_casts(), sources)
            for piece, result in zip(pieces, results, strict=True):
                inner(Copy(), (piece,), (result,))
        elif (moves := self.moves(host)) is None:
            for result, values in self._by_numpy(results, host):
                if self._is_new:
                    zero_gaps(result)
                store = assign if result.dtype == values.dtype else host.cast
                store(result, values)
        elif suits_blocks(plan) and any_mapped((*sources, *results)):
            copy_mapped(views.copy_block, plan, *sources, *results)
        else:
            runner_for(moves, len(sources), settings, is_once)((*sources, *results), host)

    def _by_numpy(self, results: Arrays, host: Host) -> Iterable[tuple[Any, Any]]:
        """Places in the results, with their values, which are views wherever that is possible."""
        plan, bare = self.plan, self.plan.without_casts()
        # NumPy would promote in a join of its own, and pad in the operands' type.
        needs_casts = any([isinstance(step, Join) for step in bare.steps[:-1]]) or bare.has(Pad)
        if needs_casts or not is_movable(plan, self._keeps_gaps) or plan.outputs[0].dtype.names:
            return zip(results, _HostCasts(host).run(plan, self.sources), strict=True)
        plan = bare
        are_few = len(self.sources) <= tuning.FEW_TINY_OPERANDS
        # A last step that would copy is undone on the result instead.
        match plan.steps[-1:], results:
            case [Reshape()], [result] if result.flags.c_contiguous:
                plan = plan.cut(len(plan.steps) - 1)[0]
                results = (result.reshape(plan.outputs[0].dims),)
            case [Join(axis, [_])], [result] if are_few or self.plan.has(Cast):
                plan = plan.cut(len(plan.steps) - 1)[0]
                lengths = [dims[axis] for dims, _, repeat in plan.outputs for _ in range(repeat)]
                results = tuple(Namespace().cut(result, lengths, axis))
        return zip(results, Namespace().run(plan, self.sources), strict=True)

    def _goes_piece_by_piece(self, results: Arrays) -> bool:
        """A split into many unlike pieces has no template, but the copy of each piece has."""
        nbytes = total_bytes(self.plan.outputs)
        is_many = len(self.sources) == 1 and len(self.destinations) > tuning.MOST_GROUPS
        are_large = nbytes >= len(results) * tuning.LONG_SPLIT
        return is_many and are_large and is_movable(self.plan, self._keeps_gaps)


class _HostCasts(Namespace):
    def __init__(self, host: Host) -> None:
        self.xp = np
        self.host = host

    def astype(self, x: Any, dtype: DType) -> Any:
        result = np.empty_like(x, dtype)
        self.host.cast(result, x)
        return result


def _rows_of(request: Block, arrays: Arrays) -> list[_Row]:
    """Empty if one of them cannot be joined."""
    shapes = [x.shape for x in arrays]
    ranks = set(map(len, shapes))
    rank = max(*ranks, len(request.list_lengths))
    if ranks != {rank}:
        return _rows_of(request, tuple([x[(None,) * (rank - x.ndim) + (...,)] for x in arrays]))
    rows = []
    for start, stop in pairwise(accumulate(request.list_lengths[0], initial=0)):
        *outer, widths = zip(*shapes[start:stop], strict=True)
        if any([min(sizes) < max(sizes) for sizes in outer]):
            return []
        rows.append(_Row(arrays[start:stop], (*shapes[start][:-1], sum(widths))))
    return rows
