"""Decide how to do a kind of call. With symbols for sizes and strides, this makes a template."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import chain
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from restride.dispatch.adapter import check_out
from restride.memory.overlap import check_distinct_items
from restride.moves.fold import NeedsTemporaryError, fold
from restride.moves.moves import LINE, OPERAND, Loop, Memory, Move, Operation, Strided, operands_of
from restride.native import tuning
from restride.native.layouts import CONTEXT, Reader
from restride.plans.casting import Casting, check_casts, is_number
from restride.plans.encodings import narrowed_bits
from restride.plans.gathers import Gather
from restride.plans.joins import Concat, Joining, Stack, Summary
from restride.plans.operands import Dims, DType, Group, Operands
from restride.plans.orders import Order, result_axes
from restride.plans.plan import Plan, Planned, Request
from restride.plans.steps import Cast, Pad, Permute, Reshape
from restride.settings import Host
from restride.stores.regrouping import regrouping_of


@dataclass(frozen=True, slots=True)
class Kind:
    """What all the calls that fit one template have in common."""

    route: Literal["program", "pieces", "groups", "moves", "halves", "maps", "views"]
    """A program is complete. That of pieces still needs their starts, that of groups their moves,
    and that of moves only lists them. Halves are two calls, and maps go in blocks. The rest is
    decided anew, on views."""
    results: tuple[tuple[DType | None, int, int], ...] | None = None
    """Each group's dtype unless it is the promoted one, and where its sizes start and stop among
    the template's extras. Its count follows them. None for one result, in C order and the promoted
    dtype, whose sizes are all the extras."""
    axes: Dims | None = None
    detail: Any = None
    """The axis of pieces, or the requests of halves."""
    bits: int = 0
    """What the operand's values must fit into, if they are packed narrower than their type."""
    is_narrow: bool = False
    """Whether a join's groups might do better in one shuffle."""
    memory: object = None


ON_VIEWS = Kind("views")


class Decision(NamedTuple):
    kind: Kind
    program: Any
    extras: tuple[int, ...] = ()


@dataclass
class Decider:
    """What a call says, but for its sizes, strides and addresses. The dtypes are NumPy's."""

    request: Request
    dtypes: tuple[DType, ...]
    dtype: DType
    out_dtypes: tuple[DType, ...] | None
    keeps_gaps: bool
    casting: Casting
    order: Order
    scales: bool
    programs: Any
    """The module that makes them."""
    target: Any
    host: Host
    operations: list[Operation] = field(default_factory=list)
    """Those of the moves that are bound one by one, which name them by their places here."""

    def whole(self, layouts: Reader, outs: Reader, sizes: Reader) -> Decision:
        """For all the groups of a call together."""
        sources = layouts.groups(self.dtypes)
        request = self.request.with_sizes(lambda _: sizes.word()) if sizes.size() else self.request
        plan = request.plan(operands_of(sources), self.dtype, self.casting)
        axes = result_axes(plan, sources[0].strides, self.order)
        destinations = self._destinations(plan.outputs, outs, axes)
        if len(destinations) > tuning.MOST_GROUPS or not (
            is_movable(plan, self.keeps_gaps)
            or (
                plan.folds and self._moves_objects(plan.outputs, plan.has(Pad, Cast) or self.scales)
            )
        ):
            return self._deferred()
        kind, extras = self._results(plan.outputs, axes)
        nbytes, count = sum([group.nbytes for group in plan.outputs]), _count(sources)
        try:
            moves = fold(plan, sources, destinations, self.host.saturated, self.scales)
        except NeedsTemporaryError as error:
            if self.scales or plan.has(Gather):
                return self._deferred()
            exact = request.with_sizes(int).plan(_plain(plan.inputs), self.dtype)
            halves = replace(
                kind, route="halves", detail=[*map(Planned, exact.cut(error.position))]
            )
            return Decision(halves, self.programs.Program(self.programs.header(nbytes)), extras)
        if not has_kernels(moves, self.programs, self.target):
            return self._deferred()

        if request.has_sizes and len(moves) > 1 and count == _count(destinations) == 1:
            return Decision(replace(kind, route="moves"), self._listing(moves, nbytes), extras)
        is_join = min(len(sources), len(moves)) > 1 and len(destinations) == 1
        if is_join and (together := self.programs.shuffle_together(moves, self.target)):
            program = self.programs.joint_program(together, nbytes, count, self.target, moves[0])
            return Decision(replace(kind, is_narrow=True), program, extras)
        kind = replace(kind, bits=narrowed_bits(plan))
        if suits_blocks(plan):
            kind = replace(kind, route="maps")
        return Decision(kind, self.programs.program_for(moves, count, self.target), extras)

    def _listing(self, moves: list[Move], nbytes: int) -> Any:
        """One template for all the moves would have a kind for each combination of their kinds."""
        context = [CONTEXT + 2, nbytes]
        for group in self.programs.sharing_rows(moves):
            context.append(len(group))
            for loops, source, destination, operation in group:
                if operation not in self.operations:
                    self.operations.append(operation)
                context += self.operations.index(operation), source, destination, len(loops)
                context += chain.from_iterable(loops)
        header = self.programs.header(nbytes, True, False, len(context))
        return self.programs.Program(header + context)

    def listed(self, listing: Reader, context: Reader) -> Decision:
        """For the listing's next moves that share rows. Its extra moves the context past them."""
        place, nbytes = context.words(2, 1)
        moves = []
        for _ in range(listing.word()):
            operation, (source, destination) = self.operations[listing.word()], listing.words(2)
            loops = [
                Loop(listing.word(2), listing.word(), listing.word(1))
                for _ in range(listing.word())
            ]
            moves.append(Move(tuple(loops), source, destination, operation))
        program = self.programs.row_program(moves, nbytes, self.target)
        return Decision(Kind("moves"), program, (place + listing.place,))

    def joined(self, joining: Joining, table: Reader, layouts: Reader, outs: Reader) -> Decision:
        """For a join of unlike operands, from their summary: all but each group's own moves."""
        count, groups, items, are_dense = *table.words(2, 2), *table.words(2, 0)
        rank, programs, target = int(table.word()), self.programs, self.target
        if rank < 0 and joining != Concat(None):
            return self._deferred()
        sizes = table.words(3 * max(rank, 0), 0)
        summary = Summary(count, items, sizes[::3], sizes[1::3], sizes[2::3])
        if (placed := joining.joined(summary)) is None:
            return self._deferred()
        axis, dims = placed
        result, first = Group(dims, self._joined_dtype), layouts.group(self.dtypes)
        if joining is self.request:
            check_casts(tuple(Group((), old) for old in self.dtypes), result.dtype, self.casting)
        part = joining.part_of(dims).plan((Group(first.dims, first.dtype),), result.dtype)
        axes = None if self.order == "C" else result_axes(part, first.strides, self.order)
        (destination,) = self._destinations((result,), outs, axes)
        casts = [old for old in self.dtypes if self.scales or old != result.dtype]
        pad = joining.pad if isinstance(joining, Stack) else None
        can_move = are_movable({*casts, result.dtype}, self.keeps_gaps) and all(
            programs.conversion_between(old, result.dtype, target, scales=self.scales)
            for old in casts
        )
        if not (can_move or self._moves_objects((result,), bool(casts) or pad is not None)):
            return self._deferred()
        kind, extras = self._results((result,), axes)
        if not (nbytes := result.nbytes):
            return Decision(kind, programs.Program(programs.header(0)), extras)

        rows, row_bytes = prod(dims[:axis]), prod(dims[axis:]) * result.dtype.itemsize
        if len(self.dtypes) == 1 and pad is None and axis and groups <= tuning.MOST_GROUPS:
            kind = replace(kind, is_narrow=rows >= LINE and row_bytes <= tuning.LARGEST_CELL)
        arranged, inner_axis = None, axis
        if not casts and are_dense and destination.is_dense and isinstance(joining, Concat | Stack):
            if isinstance(joining, Concat) or pad is None:
                if groups >= tuning.MANY_PIECES or row_bytes < count * tuning.LONG_PIECE:
                    arranged = programs.side_by_side(count, rows, row_bytes)
            elif not axis and len(ragged := summary.short_axes(dims[1:])) == 1:
                inner_axis, fill = ragged[0], pad.item(result.dtype).tobytes()
                rows, row_bytes = (
                    prod(dims[1 : inner_axis + 1]),
                    prod(dims[inner_axis + 1 :]) * len(fill),
                )
                arranged = programs.padded_rows(
                    count, rows, row_bytes, fill, joining.pad_side == "left"
                )
        if arranged:
            program = programs.joint_program(arranged, nbytes, count, target)
            return Decision(replace(kind, route="pieces", detail=inner_axis), program, extras)

        stretch = dims[axis] * abs(destination.strides[axis])
        interleave = stretch < nbytes and stretch < count * 4 * LINE
        context = [
            1,
            0,
            0,
            int(interleave),
            nbytes,
            count,
            axis,
            len(dims),
            *dims,
            *destination.strides,
        ]
        words = programs.header(nbytes, interleave, not interleave, len(context)) + context
        return Decision(replace(kind, route="groups"), programs.Program(words), extras)

    def group(self, joining: Joining, layout: Reader, context: Reader) -> Decision:
        """For the next group of such a join. Its extras move the context on past it."""
        place, operand, position = context.words(3, 0)
        interleave, nbytes, count = bool(context.word()), context.word(1), context.word(2)
        axis, rank = int(context.word()), int(context.word())
        dims, strides = context.words(rank, 1), context.words(rank)
        source = layout.group(self.dtypes)
        plan = joining.part_of(dims).plan(operands_of((source,)), self._joined_dtype)
        (stretch,) = plan.outputs
        offset = position * strides[axis]
        moves = [
            Move(
                loops,
                start + operand * OPERAND * (operation.kind != "fill"),
                end + offset,
                operation,
            )
            for loops, start, end, operation in fold(
                plan, (source,), (Strided(*stretch[:2], strides),), self.host.saturated, self.scales
            )
        ]
        program = self.programs.part_of_program(moves, nbytes, interleave, count, self.target)
        following = place + layout.place, operand + source.repeat, position + stretch.dims[axis]
        return Decision(Kind("groups"), program, following)

    def _moves_objects(self, results: Operands, makes_items: bool) -> bool:
        """Whether pointers can be moved into new arrays, and their references taken afterwards."""
        dtypes = {*self.dtypes, *(group.dtype for group in results)}
        return self.out_dtypes is None and dtypes == {np.dtype(object)} and not makes_items

    @property
    def _joined_dtype(self) -> DType:
        is_planned = isinstance(self.request, Planned)
        return self.request.finished.outputs[0].dtype if is_planned else self.dtype  # type: ignore[attr-defined]

    def _deferred(self) -> Decision:
        return Decision(ON_VIEWS, self.programs.Program(self.programs.header(0)))

    def _destinations(self, results: Operands, outs: Reader, axes: Dims | None) -> Memory:
        given = None if self.out_dtypes is None else outs.groups(self.out_dtypes)
        return destinations_of(results, given, axes)

    def _results(self, results: Operands, axes: Dims | None) -> tuple[Kind, tuple[int, ...]]:
        first, *others = results
        if self.out_dtypes is not None:
            return Kind("program", ()), ()
        if not others and axes is None and first.dtype == self.dtype and first.repeat == 1:
            return Kind("program"), first.dims
        places, extras = [], list[int]()
        for dims, dtype, repeat in results:
            places.append(
                (None if dtype == self.dtype else dtype, len(extras), len(extras) + len(dims))
            )
            extras += *dims, repeat
        return Kind("program", tuple(places), axes), tuple(extras)


def destinations_of(results: Operands, out: Memory | None, axes: Dims | None) -> Memory:
    """How the results lie: as `out` does, or dense with these axes from major to minor."""
    if (nbytes := sum([group.nbytes for group in results])) >= 1 << 63:
        raise ValueError(f"the result would take {nbytes} bytes, and the limit is 2^63")
    if out is None:
        return tuple([Strided.dense(group, fitting(axes, group.dims)) for group in results])
    check_out(results, operands_of(out))
    for layout in out:
        check_distinct_items(layout)
    return out


def fitting(axes: Dims | None, dims: Dims) -> Dims | None:
    return axes if axes is not None and len(axes) == len(dims) else None


def is_movable(plan: Plan, keeps_gaps: bool) -> bool:
    dtypes = {group.dtype for group in (*plan.inputs, *plan.outputs)}
    return plan.folds and are_movable(dtypes, keeps_gaps)


def are_movable(dtypes: Collection[DType], keeps_gaps: bool) -> bool:
    """Whether items of these dtypes can be moved as bytes, and cast a block at a time."""
    if any(dtype.hasobject or not dtype.itemsize for dtype in dtypes):
        return False
    if len(dtypes) > 1:
        # Casts of anything but numbers can fail halfway, and must not have written by then.
        return all(map(is_number, dtypes))
    return not keeps_gaps or all(_field_bytes(dtype) == dtype.itemsize for dtype in dtypes)


def has_kernels(moves: list[Move], programs: Any, target: Any) -> bool:
    casts = [move.operation for move in moves if move.operation.kind == "cast"]
    return all(
        programs.conversion_between(cast.source, cast.destination, target, scales=cast.scales)
        for cast in casts
    )


def suits_blocks(plan: Plan) -> bool:
    """Whether the plan only rearranges and casts one array, of more than a map's block."""
    (dims, dtype, repeat), *others = plan.inputs
    if (
        others
        or repeat != 1
        or not all([isinstance(x, Cast | Permute | Reshape) for x in plan.steps])
    ):
        return False
    # A single item cannot be cut into blocks.
    most_items = max(1, tuning.MAP_BLOCK // max(dtype.itemsize, plan.outputs[0].dtype.itemsize))
    return prod(dims) > most_items and regrouping_of(plan) is not None


def _field_bytes(dtype: DType) -> int:
    """The bytes of an item that belong to a field. The rest may be a view's hidden fields."""
    if dtype.subdtype:
        return _field_bytes(dtype.base) * (dtype.itemsize // max(1, dtype.base.itemsize))
    if dtype.names is None:
        return dtype.itemsize
    return sum(_field_bytes(dtype[name]) for name in dtype.names)


def _count(memory: Memory) -> int:
    return sum([layout.repeat for layout in memory])


def _plain(operands: Operands) -> Operands:
    return tuple(
        Group(tuple(map(int, dims)), dtype, int(repeat)) for dims, dtype, repeat in operands
    )
