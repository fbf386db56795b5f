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
from restride.plans.operands import Dims, DType, Group, Operands, total_bytes
from restride.plans.orders import Order, result_axes
from restride.plans.plan import Plan, Planned, Request
from restride.plans.steps import Cast, Pad, Permute, Reshape
from restride.settings import Host
from restride.shapes.checks import abridge
from restride.stores.regrouping import regrouping_of


@dataclass(frozen=True, slots=True)
class Kind:
    """What all the calls that fit one template have in common."""

    route: Literal["program", "pieces", "groups", "moves", "halves", "maps", "views"]
    """What a call does once it is bound:

    - program: runs the program, which is complete.
    - pieces: appends where each operand of a join starts, and runs it.
    - groups: appends the moves of each group of a join, and runs it.
    - moves: binds the moves that the program only lists, and runs it.
    - halves: makes two calls, with a temporary between them.
    - maps: goes in blocks if an array is a mapped file, and else runs the program.
    - views: is planned anew, on NumPy's views.
    """
    results: tuple[tuple[DType | None, int, int], ...] | None = None
    """Each group's dtype unless it is the promoted one, and where its sizes start and stop among
    the template's extras. Its count follows them. None for one result, in C order and the promoted
    dtype, whose sizes are all the extras."""
    axes: Dims | None = None
    """The results' axes from major to minor, or None for C order."""
    pieces_axis: int = 0
    halves: tuple[Planned, ...] = ()
    bits: int = 0
    """What the operand's values must fit into, if they are packed narrower than their type."""
    is_narrow: bool = False
    """Whether a join's groups might do better in one shuffle."""
    memory: object = None
    """What the program's words point into."""


ON_VIEWS = Kind("views")


class Decision(NamedTuple):
    kind: Kind
    program: Any
    extras: tuple[int, ...] = ()
    """Numbers that binding returns beside the program, such as the results' sizes."""


@dataclass
class Decider:
    """Holds all of a call but its sizes, strides and addresses. The dtypes are NumPy's."""

    request: Request
    dtypes: tuple[DType, ...]
    dtype: DType
    out_dtypes: tuple[DType, ...] | None
    keeps_gaps: bool
    casting: Casting
    order: Order
    scales: bool
    programs: Any
    """`native.program`, which is passed in because importing it loads LLVM."""
    target: Any
    host: Host
    operations: list[Operation] = field(default_factory=list)
    """A listed move names its operation by its place here."""

    def whole(self, layouts: Reader, outs: Reader, sizes: Reader) -> Decision:
        """For all the groups of a call together."""
        sources = layouts.groups(self.dtypes)
        request = self.request.with_sizes(lambda _: sizes.word()) if sizes.size() else self.request
        plan = request.plan(operands_of(sources), self.dtype, self.casting)
        axes = result_axes(plan, sources[0].strides, self.order)
        destinations = self._destinations(plan.outputs, outs, axes)
        if len(destinations) > tuning.MOST_GROUPS or not self._can_move(plan):
            return self._deferred()
        kind, extras = self._results(plan.outputs, axes)
        nbytes = total_bytes(plan.outputs)
        count = _count(sources)
        try:
            moves = fold(plan, sources, destinations, self.host.saturated, self.scales)
        except NeedsTemporaryError as error:
            if self.scales or plan.has(Gather):
                return self._deferred()
            exact = request.with_sizes(int).plan(_pinned(plan.inputs), self.dtype)
            halves = tuple(map(Planned, exact.cut(error.position)))
            kind = replace(kind, route="halves", halves=halves)
            return Decision(kind, self._without_moves(nbytes), extras)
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
        """A program that lists its moves, for `listed` to bind one by one.

        One template for them all would have a kind for each combination of their kinds.
        """
        # The place of the first moves, after these two words.
        context = [CONTEXT + 2, nbytes]
        for group in self.programs.sharing_rows(moves):
            context.append(len(group))
            for loops, source, destination, operation in group:
                if operation not in self.operations:
                    self.operations.append(operation)
                context += self.operations.index(operation), source, destination, len(loops)
                context += chain.from_iterable(loops)
        header = self.programs.header(nbytes, share_lines=True, context=len(context))
        return self.programs.Program(header + context)

    def listed(self, listing: Reader, context: Reader) -> Decision:
        """For the listing's next moves that share rows. Its extra moves the context past them."""
        place, nbytes = context.words(2, low=1)
        moves = []
        for _ in range(listing.word()):
            operation = self.operations[listing.word()]
            source, destination = listing.words(2)
            loops = [
                Loop(listing.word(low=2), listing.word(), listing.word(low=1))
                for _ in range(listing.word())
            ]
            moves.append(Move(tuple(loops), source, destination, operation))
        program = self.programs.row_program(moves, nbytes, self.target)
        return Decision(Kind("moves"), program, (place + listing.place,))

    def joined(self, joining: Joining, table: Reader, layouts: Reader, outs: Reader) -> Decision:
        """For a join of unlike operands, from their summary: all but each group's own moves."""
        count, groups = table.words(2, low=2)
        items, are_dense = table.words(2, low=0)
        rank = int(table.word())  # Negative if the ranks differ.
        if rank < 0 and joining != Concat(None):
            return self._deferred()
        sizes = table.words(3 * max(rank, 0), low=0)
        summary = Summary(count, items, sizes[::3], sizes[1::3], sizes[2::3])
        if (placed := joining.joined(summary)) is None:
            return self._deferred()
        axis, dims = placed
        result = Group(dims, self._joined_dtype)
        first = layouts.group(self.dtypes)
        if joining is self.request:
            check_casts(tuple(Group((), old) for old in self.dtypes), result.dtype, self.casting)
        part = joining.part_of(dims).plan((Group(first.dims, first.dtype),), result.dtype)
        axes = None if self.order == "C" else result_axes(part, first.strides, self.order)
        (destination,) = self._destinations((result,), outs, axes)
        casts = [old for old in self.dtypes if self.scales or old != result.dtype]
        pad = joining.pad if isinstance(joining, Stack) else None
        can_move = are_movable({*casts, result.dtype}, self.keeps_gaps) and all(
            self.programs.conversion_between(old, result.dtype, self.target, scales=self.scales)
            for old in casts
        )
        if not (can_move or self._moves_objects((result,), bool(casts) or pad is not None)):
            return self._deferred()
        kind, extras = self._results((result,), axes)
        if not (nbytes := result.nbytes):
            return Decision(kind, self._without_moves(0), extras)

        rows = prod(dims[:axis])
        row_bytes = prod(dims[axis:]) * result.dtype.itemsize
        if len(self.dtypes) == 1 and pad is None and axis and groups <= tuning.MOST_GROUPS:
            kind = replace(kind, is_narrow=rows >= LINE and row_bytes <= tuning.LARGEST_CELL)
        arranged, pieces_axis = None, axis
        if not casts and are_dense and destination.is_dense and isinstance(joining, Concat | Stack):
            if isinstance(joining, Concat) or pad is None:
                if groups >= tuning.MANY_PIECES or row_bytes < count * tuning.LONG_PIECE:
                    arranged = self.programs.side_by_side(count, rows, row_bytes)
            elif not axis and len(ragged := summary.short_axes(dims[1:])) == 1:
                (pieces_axis,) = ragged
                fill = pad.item(result.dtype).tobytes()
                rows = prod(dims[1 : pieces_axis + 1])
                row_bytes = prod(dims[pieces_axis + 1 :]) * len(fill)
                is_left = joining.pad_side == "left"
                arranged = self.programs.padded_rows(count, rows, row_bytes, fill, is_left)
        if arranged:
            program = self.programs.joint_program(arranged, nbytes, count, self.target)
            return Decision(replace(kind, route="pieces", pieces_axis=pieces_axis), program, extras)
        program = self._awaiting_groups(dims, destination.strides, axis, nbytes, count)
        return Decision(replace(kind, route="groups"), program, extras)

    def _awaiting_groups(
        self, dims: Dims, strides: Dims, axis: int, nbytes: int, count: int
    ) -> Any:
        """A join's program with no moves yet, but with the context that `group` reads."""
        stretch = dims[axis] * abs(strides[axis])
        interleave = stretch < nbytes and stretch < count * tuning.INTERLEAVED_PIECE
        place, operand, position = 1, 0, 0
        context = [place, operand, position, int(interleave), nbytes, count]
        context += axis, len(dims), *dims, *strides
        header = self.programs.header(
            nbytes, share_lines=interleave, in_turn=not interleave, context=len(context)
        )
        return self.programs.Program(header + context)

    def group(self, joining: Joining, layout: Reader, context: Reader) -> Decision:
        """For the next group of such a join. Its extras move the context on past it."""
        place, operand, position = context.words(3, low=0)
        interleave = bool(context.word())
        nbytes, count = context.word(low=1), context.word(low=2)
        axis, rank = int(context.word()), int(context.word())
        dims, strides = context.words(rank, low=1), context.words(rank)
        source = layout.group(self.dtypes)
        plan = joining.part_of(dims).plan(operands_of((source,)), self._joined_dtype)
        (stretch,) = plan.outputs
        offset = position * strides[axis]
        destination = Strided(stretch.dims, stretch.dtype, strides)
        folded = fold(plan, (source,), (destination,), self.host.saturated, self.scales)
        moves = []
        for loops, start, end, operation in folded:
            skipped = operand * OPERAND * (operation.kind != "fill")  # A fill reads no operand.
            moves.append(Move(loops, start + skipped, end + offset, operation))
        program = self.programs.part_of_program(moves, nbytes, interleave, count, self.target)
        following = place + layout.place, operand + source.repeat, position + stretch.dims[axis]
        return Decision(Kind("groups"), program, following)

    def _can_move(self, plan: Plan) -> bool:
        if is_movable(plan, self.keeps_gaps):
            return True
        return plan.folds and self._moves_objects(plan.outputs, plan.has(Pad, Cast) or self.scales)

    def _moves_objects(self, results: Operands, makes_items: bool) -> bool:
        """Whether pointers can be moved into new arrays, and their references taken afterwards."""
        dtypes = {*self.dtypes, *(group.dtype for group in results)}
        return self.out_dtypes is None and dtypes == {np.dtype(object)} and not makes_items

    @property
    def _joined_dtype(self) -> DType:
        if isinstance(self.request, Planned):
            return self.request.finished.outputs[0].dtype
        return self.dtype

    def _without_moves(self, nbytes: int) -> Any:
        return self.programs.Program(self.programs.header(nbytes))

    def _deferred(self) -> Decision:
        return Decision(ON_VIEWS, self._without_moves(0))

    def _destinations(self, results: Operands, outs: Reader, axes: Dims | None) -> Memory:
        given = None if self.out_dtypes is None else outs.groups(self.out_dtypes)
        return destinations_of(results, given, axes)

    def _results(self, results: Operands, axes: Dims | None) -> tuple[Kind, tuple[int, ...]]:
        """The kind and extras that tell a call what to allocate."""
        first, *others = results
        if self.out_dtypes is not None:
            return Kind("program", ()), ()
        if not others and axes is None and first.dtype == self.dtype and first.repeat == 1:
            return Kind("program"), first.dims
        places = []
        extras: list[int] = []
        for dims, dtype, repeat in results:
            own = None if dtype == self.dtype else dtype
            places.append((own, len(extras), len(extras) + len(dims)))
            extras += *dims, repeat
        return Kind("program", tuple(places), axes), tuple(extras)


def destinations_of(results: Operands, out: Memory | None, axes: Dims | None) -> Memory:
    """How the results lie: as `out` does, or dense with these axes from major to minor."""
    if (nbytes := total_bytes(results)) >= 1 << 63:
        raise ValueError(
            f"the result would take {abridge(nbytes, 40)} bytes, and the limit is 2^63"
        )
    if out is None:
        return tuple([Strided.dense(group, fitting(axes, group.dims)) for group in results])
    check_out(results, operands_of(out))
    for layout in out:
        check_distinct_items(layout)
    return out


def fitting(axes: Dims | None, dims: Dims) -> Dims | None:
    """The order `axes` if it has the rank of `dims`, and else None for C order."""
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
    if others or repeat != 1:
        return False
    if not all([isinstance(step, Cast | Permute | Reshape) for step in plan.steps]):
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


def _pinned(operands: Operands) -> Operands:
    """With plain integers in place of symbols."""
    return tuple(
        Group(tuple(map(int, dims)), dtype, int(repeat)) for dims, dtype, repeat in operands
    )
