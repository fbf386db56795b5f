"""Any short repeating cell of bytes: RGB, stereo, steps, flips, narrow joins."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import reduce
from math import ceil
from operator import or_
from typing import NamedTuple

from restride.moves.moves import LINE, Loop, Move, iterations
from restride.moves.symbols import size_class
from restride.native import tuning
from restride.native.arrangement import (
    Arrangement,
    Kernel,
    Nest,
    Strand,
    in_rows,
    rows_and_span,
    shared_copy,
)
from restride.native.codegen.ir import (
    WORD_BYTES,
    Function,
    Record,
    Value,
    Words,
    integer,
    size_of,
    vector,
)
from restride.native.codegen.targets import Lookup, Target
from restride.native.kernels.recipes import (
    MOST_VECTORS,
    Cell,
    Recipe,
    RecipeRecord,
    recipe_for,
    term_bytes,
)
from restride.native.runtime.frame import Frame, strand_start

Unit = Strand | bytes
"""Where one unit of a cell comes from, or else the constant that fills it."""


def _offer_shuffles(nest: Nest) -> Iterator[Arrangement]:
    """Try each inner loop as the one that repeats a cell made of the loops within it."""
    nest = nest.widened
    cell_bytes = reach = nest.item
    for depth, loop in enumerate(nest.gapless()):
        inside = nest.loops[:depth]
        far = iterations([inner for inner in inside if abs(inner.source) > LINE])
        if cell_bytes > tuning.LARGEST_CELL or far > MOST_VECTORS:
            return
        # The step is part of the recipe, so the pitch of a cropped row must not be tried as one.
        is_near = abs(loop.source) <= LINE or abs(loop.source) <= min(reach, 4 * cell_bytes)
        if is_near and loop.extent * cell_bytes >= 16:
            offsets = _offsets(0, [(extent, source) for extent, source, _ in reversed(inside)])
            origins = [Strand(offset, int(loop.source)) for offset in offsets]
            others = nest.loops[depth + 1 :]
            if arranged := _shuffled(nest.move, int(nest.item), origins, loop, others, nest.target):
                yield arranged
        cell_bytes *= loop.extent
        reach = loop.extent * abs(loop.source)


def shuffle_together(
    moves: Sequence[Move], target: Target, widest: int = 2 * tuning.LARGEST_CELL
) -> Arrangement | None:
    """One shuffle for the unlike pieces of a short row, so that each line is written once."""
    first = shared_copy(moves)
    if first is None:
        return None
    rows, _ = rows_and_span(first)
    if not rows:
        return None
    *others, inner = rows
    if inner.destination > widest:
        return None
    units: list[tuple[int, Unit]] = []
    for move in moves:
        own_rows, span = rows_and_span(move)
        is_fill = move.operation.kind == "fill"
        expected = [loop._replace(source=0) for loop in others] if is_fill else others
        if not own_rows or [*own_rows[:-1]] != expected:
            return None
        extent, step, row_bytes = own_rows[-1]
        if (extent, row_bytes) != (inner.extent, inner.destination):
            return None
        if abs(step) > 2 * tuning.LARGEST_CELL:
            return None
        place = move.destination - first.destination
        places = _offsets(place, [(loop.extent, loop.destination) for loop in span])
        if is_fill:
            units += [(int(at), move.operation.constant) for at in places]
            continue
        sources = _offsets(
            move.source - first.source, [(loop.extent, loop.source) for loop in span]
        )
        units += [(int(at), Strand(x, int(step))) for at, x in zip(places, sources, strict=True)]
    units.sort(key=lambda unit: unit[0])
    places = [at for at, _ in units]
    start = places[0]
    old, new = first.operation.source.itemsize, first.operation.destination.itemsize
    if places != list(range(start, start + inner.destination, new)):
        return None
    whole = first._replace(destination=first.destination + start)
    return _shuffled(whole, old, [unit for _, unit in units], inner, others[::-1], target)


def _offsets(start: int, loops: Sequence[tuple[int, int]]) -> list[int]:
    """Every offset that these (extent, stride) pairs reach, the last varying fastest."""
    reached = [start]
    for extent, stride in loops:
        stride = int(stride) if abs(stride) <= LINE else stride
        reached = [offset + index * stride for offset in reached for index in range(extent)]
    return reached


def _shuffled(
    move: Move,
    unit: int,
    origins: Sequence[Unit],
    inner: Loop,
    others: list[Loop],
    target: Target,
) -> Arrangement | None:
    cell, constants, strands = _cell_and_strands(unit, origins)
    for lookup in target.lookups:
        recipe = recipe_for(cell, lookup, 2 * LINE)
        if recipe and recipe.period > inner.extent:
            recipe = recipe_for(cell, lookup, size_class(inner.extent))
        if recipe:
            break
    else:
        return None
    # Measured against tiles: many terms cost more than their count, narrow vectors less, and
    # setting out on a row as much as three periods.
    cost = recipe.cost * (lookup.width / LINE) ** 0.25 * tuning.COST_BYTES
    steady = ceil(cost * (1.5 if recipe.terms <= 5 else 3))
    setting_out = ceil(cost * 3 * recipe.period) // inner.extent
    choices = {"lookup": lookup, "terms": recipe.terms, **_sweep(recipe, cell)}
    choices |= {"fills": True} if constants else {}
    # Their addresses differ from one trace to the next, so no decision may depend on them.
    buffers = [ctypes.create_string_buffer(constant + bytes(LINE)) for constant in constants]
    return in_rows(SHUFFLE, choices, move, unit * len(origins), inner, others)._replace(
        strands=[*[Strand(ctypes.addressof(buffer), 0) for buffer in buffers], *strands],
        least_along=recipe.period,
        details=recipe.address,
        memory=(recipe, buffers),
        cost=steady + setting_out,
    )


def _sweep(recipe: Recipe, cell: Cell) -> dict[str, int]:
    """Build all the vectors together if what that takes can stay in registers."""
    terms = recipe.vectors * recipe.terms
    if recipe.shares_windows and recipe.vectors > 1 and terms <= tuning.SHARED_TERMS:
        return {"together": recipe.vectors, "shares": True}
    fits = terms <= tuning.HELD_TERMS and len(set(cell.steps)) == 1
    return {"together": recipe.vectors if fits else 1}


def _cell_and_strands(unit: int, origins: Sequence[Unit]) -> tuple[Cell, list[bytes], list[Strand]]:
    """Units that lie close together in the source, and step alike, share a strand.

    The cell counts each distinct constant as a strand too, ahead of these.
    """
    constants = list(dict.fromkeys([x for x in origins if isinstance(x, bytes)]))
    located = [(constants.index(x) if isinstance(x, bytes) else 0, 0) for x in origins]
    moved = [(number, x) for number, x in enumerate(origins) if isinstance(x, Strand)]
    strands: list[Strand] = []
    previous = 0
    for number, (offset, step) in sorted(moved, key=lambda pair: pair[1].offset):
        if not strands or offset - previous > LINE or step != strands[-1].step:
            strands.append(Strand(offset, step))
        located[number] = len(constants) + len(strands) - 1, int(offset - strands[-1].offset)
        previous = offset
    steps = (0,) * len(constants) + tuple([strand.step for strand in strands])
    return Cell(unit, tuple(located), steps, len(constants)), constants, strands


def shuffle(
    k: Function,
    call: Value,
    *,
    lookup: Lookup,
    terms: int,
    together: int,
    shares: bool = False,
    fills: bool = False,
) -> None:
    """Build each vector of a `Recipe` from `terms` windows of the source.

    The indices are data, so one kernel serves every recipe with as many terms. One sweep of the
    rows builds `together` vectors. If it `shares` their windows it loads each once, and otherwise
    their strands must all have the same step. Only if it `fills` may strands be constants, since
    allowing for that slows every load.
    """
    frame = Frame(k, call)
    recipe = Record(RecipeRecord, frame.move.details)
    period, cell = recipe.period, frame.move.item
    entry_bytes = WORD_BYTES + terms * term_bytes(lookup)
    first = recipe.address + size_of(RecipeRecord)
    whole, last = frame.count - frame.count % period, frame.count - period

    def periods() -> Iterator[Value]:
        # Unlike `Function.cover`, this leaves the hot loop with addresses that only step.
        yield from k.range(0, whole, period)
        with k.when(whole < frame.count):
            yield last

    def window(term: _Term, source: Value, cells: Value) -> Value:
        row = source & term.row_mask if fills else source
        return k.load(row + term.start + cells * term.step, term.indices.type)

    for sweep in k.range(first, first + recipe.vector_count * entry_bytes, together * entry_bytes):
        entries = [sweep + number * entry_bytes for number in range(together)]
        places = [k.load(entry) for entry in entries]
        vectors = [[_term(frame, lookup, entry, i) for i in range(terms)] for entry in entries]
        if together > 1 and not shares:
            step = vectors[0][0].step
            vectors = [[term._replace(step=step) for term in each] for each in vectors]
        for row in frame.rows():
            source, destination = frame.source(row), frame.destination(row)
            for cells in periods():
                for number, (place, each) in enumerate(zip(places, vectors, strict=True)):
                    if not (shares and number):
                        windows = [window(term, source, cells) for term in each]
                    result = _gather(k, lookup, windows, [term.indices for term in each])
                    k.store(result, destination + place + cells * cell)


class _Term(NamedTuple):
    start: Value
    row_mask: Value
    """Zero for a constant, whose `start` is an address and not a distance from the row."""
    step: Value
    indices: Value


def _term(frame: Frame, lookup: Lookup, entry: Value, number: int) -> _Term:
    words = Words(entry + WORD_BYTES + number * term_bytes(lookup))
    start, step = strand_start(frame.block, words[0], frame.origin)
    lanes = vector(integer(lookup.lane), lookup.width // lookup.lane)
    is_constant = words[0] < Record(RecipeRecord, frame.move.details).constants
    indices = frame.k.load(words.after(2).address, lanes)
    return _Term(start + words[1], frame.k.select(is_constant, 0, -1), step, indices)


def _gather(k: Function, lookup: Lookup, windows: list[Value], indices: list[Value]) -> Value:
    """Each lane comes from the one window whose index for it is not negative."""
    picks = [
        k.call(lookup.intrinsic, window, index, returns=window.type)
        for window, index in zip(windows, indices, strict=True)
    ]
    if lookup.zeroes:
        return reduce(or_, picks)
    result = picks[0]
    for pick, index in zip(picks[1:], indices[1:], strict=True):
        result = k.select(index < 0, result, pick)
    return result


SHUFFLE = Kernel(shuffle, _offer_shuffles, starts_slowly=True)
