"""Choose a kernel for a move, and sort its loops into along, across and outer."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from restride.engines.moves import OPERAND, Loop, Move
from restride.engines.native.patterns import Cell, Pattern, pattern_for
from restride.engines.native.targets import Target

LINE = 64
LONG_RUN = 1024
"""Contiguous bytes from which a run needs no tiling around it."""
LONG_SIDE = 4096
"""Bytes beyond which a side of a tile gains nothing from further loops."""
MAX_CELL = 256


class Stream(NamedTuple):
    """Evenly spaced items, at a distance from the move's source."""

    offset: int
    step: int


class Arrangement(NamedTuple):
    """A move as one kernel sees it. Loops are listed innermost first."""

    kernel: str | None
    choices: dict[str, Any]
    source: int
    destination: int
    item: int
    """Source bytes in one step along."""
    along: Sequence[Loop]
    across: Sequence[Loop]
    outer: Sequence[Loop] = ()
    streams: Sequence[Stream] = ()
    """Empty where the kernel reads a table of offsets along."""
    least_along: int = 1
    least_across: int = 1
    contiguous: bool = True
    """Whether items along are adjacent in the destination."""
    details: Pattern | int = 0
    cost: float = 0
    """Roughly the instructions for each byte."""


def arrange(move: Move, source_item: int, destination_item: int, target: Target) -> Arrangement:
    loops = list(move.loops[::-1]) or [Loop(1, source_item, destination_item)]
    extent, source_step, step = inner = loops[0]
    if step == destination_item:
        if source_step == source_item and (extent * step >= LONG_RUN or len(loops) == 1):
            return _rows(None, {}, move, source_item, inner, loops[1:])
        if source_step == 0 and source_item in (1, 2, 4, 8) and extent * source_item >= LINE:
            splat = _rows("splat", {"item": source_item}, move, source_item, inner, loops[1:])
            return splat._replace(least_along=LINE // source_item)

    if (
        move.casts
        and prod(n for n, _, _ in _chain(loops, destination_item)) * destination_item < LINE
    ):
        return _scattered("converted_items", {}, move, source_item, loops)
    if (source_step, step) == (source_item, destination_item) and len(loops) > 1:
        if move.casts and loops[1].destination != extent * step:
            return _rows(None, {}, move, source_item, inner, loops[1:])
        # An axis that stays innermost is one wide item.
        source_item, destination_item, loops = extent * source_step, extent * step, loops[1:]

    grain = min(LINE, _floor_power(source_item))
    choices = {"grain": grain, "exact": grain == source_item}
    if not move.casts and loops[0].destination != destination_item:
        return _scattered("items", choices, move, source_item, loops)
    best = _transposing(move, source_item, destination_item, loops, choices)
    if best.cost > 0.14:
        shuffles = _shuffles(move, source_item, destination_item, loops, target)
        best = min([best, *shuffles], key=lambda option: option.cost)
    return best


def arrange_together(moves: Sequence[Move], target: Target) -> Arrangement | None:
    """One shuffle for the narrow pieces of a join, if they share their only outer loop."""
    if not moves[0].loops:
        return None
    rows, _, cell_bytes = moves[0].loops[0]
    if cell_bytes > MAX_CELL or rows < LINE:
        return None
    units = []
    for move in moves:
        if move.casts or move.constant is not None or not move.loops:
            return None
        extent, step, stride = move.loops[0]
        if (extent, stride) != (rows, cell_bytes) or _is_table(step):
            return None
        sources = _addresses(move.source, [(n, source) for n, source, _ in move.loops[1:]])
        places = _addresses(move.destination, [(n, place) for n, _, place in move.loops[1:]])
        units += [(place, source, step) for place, source in zip(places, sources, strict=True)]
    units.sort()
    item, first = moves[0].source_dtype.itemsize, units[0][0]
    if [place for place, _, _ in units] != list(range(first, first + cell_bytes, item)):
        return None
    origins = [(source, step) for _, source, step in units]
    move = moves[0]._replace(destination=first)
    return _shuffle(move, item, origins, move.loops[0], (), target)


def _rows(
    kernel: str | None,
    choices: dict[str, Any],
    move: Move,
    item: int,
    inner: Loop,
    others: Sequence[Loop],
) -> Arrangement:
    # Rows that share lines of the source go in one block.
    across = sorted(others, key=lambda loop: not 0 < abs(loop.source) < LINE)
    streams = [Stream(0, inner.source)]
    return Arrangement(
        kernel, choices, move.source, move.destination, item, [inner], across, streams=streams
    )


def _scattered(
    kernel: str, choices: dict[str, Any], move: Move, item: int, loops: list[Loop]
) -> Arrangement:
    """For a destination with gaps between its items."""
    inner = next((loop for loop in loops[:3] if loop.extent >= 8), loops[0])
    if _is_table(inner.destination):
        inner = Loop(1, 0, item)
    others = [loop for loop in loops if loop is not inner]
    tabled = _is_table(inner.source)
    # Tile around the source's innermost loop, or each of its lines is fetched for one item.
    others.sort(key=lambda loop: min(abs(loop.source) or OPERAND, loop.destination))
    rows = _rows(kernel, {**choices, "tabled": tabled}, move, item, inner, others)
    return rows._replace(contiguous=False, streams=() if tabled else rows.streams)


def _transposing(
    move: Move, item: int, destination_item: int, loops: list[Loop], choices: dict[str, Any]
) -> Arrangement:
    """Grow a contiguous run in the destination and another in the source, a loop at a time."""
    source, destination = move.source, move.destination
    first = loops[0]
    along, across, rest = [first], list[Loop](), loops[1:]
    nearest = min([abs(loop.source) for loop in rest if loop.source], default=OPERAND)
    along_bytes, across_bytes = first.extent * destination_item, nearest
    can_grow_along = True
    can_grow_across = nearest < max(abs(first.source), 2 * LINE) and not _is_table(nearest)
    while can_grow_along or can_grow_across:
        if can_grow_along and (not can_grow_across or (across and along_bytes <= 2 * across_bytes)):
            can_grow_along = (
                bool(rest) and rest[0].destination == along_bytes and along_bytes < LONG_SIDE
            )
            if can_grow_along:
                along.append(rest.pop(0))
                along_bytes *= along[-1].extent
            continue
        loop = next((loop for loop in rest if abs(loop.source) == across_bytes), None)
        can_grow_across = loop is not None and (across_bytes < LONG_SIDE or not across)
        if loop is not None and can_grow_across:
            rest.remove(loop)
            if loop.source < 0:
                source += (loop.extent - 1) * loop.source
                destination += (loop.extent - 1) * loop.destination
                loop = Loop(loop.extent, -loop.source, -loop.destination)
            across.append(loop)
            across_bytes *= loop.extent

    if len(along) == 1 and not across and not _is_table(first.source):
        one_by_one = _rows("items", {**choices, "tabled": False}, move, item, first, rest)
    else:
        tabled = {**choices, "tabled": True}
        one_by_one = Arrangement("items", tabled, source, destination, item, along, across, rest)
    one_by_one = one_by_one._replace(cost=(3 if choices["exact"] else 5) / item)
    if not (across and nearest == item and choices["exact"] and item <= 16):
        return one_by_one

    totals = along_bytes // destination_item, across_bytes // item
    rows, columns = (_tile_side(total, LINE // item) for total in totals)
    waste = prod(
        -(-total // side) * side / total
        for total, side in zip(totals, (rows, columns), strict=True)
    )
    cost = waste / item * ((1 + rows.bit_length() / 2) / columns + 1 / rows)
    tile = one_by_one._replace(
        kernel="tile",
        choices={"item": item, "along": rows, "across": columns, "streaming": False},
        least_along=rows,
        least_across=columns,
        cost=cost if min(rows, columns) * item < LINE // 2 else min(cost, 0.14),
    )
    return min(tile, one_by_one, key=lambda option: option.cost)


def _tile_side(total: int, longest: int) -> int:
    return min(longest, _floor_power(total))


def _shuffles(
    move: Move, item: int, destination_item: int, loops: list[Loop], target: Target
) -> Iterator[Arrangement]:
    """Try each inner loop as the one that repeats a cell made of the loops within it."""
    cell_bytes = item
    for depth, loop in enumerate(_chain(loops, destination_item)):
        if cell_bytes > MAX_CELL:
            return
        if loop.extent * cell_bytes >= 16 and not _is_table(loop.source):
            inside = [(extent, source) for extent, source, _ in reversed(loops[:depth])]
            origins = [(address, loop.source) for address in _addresses(move.source, inside)]
            option = _shuffle(move, item, origins, loop, loops[depth + 1 :], target)
            if option is not None:
                yield option
        cell_bytes *= loop.extent


def _shuffle(
    move: Move,
    unit: int,
    origins: list[tuple[int, int]],
    inner: Loop,
    others: Sequence[Loop],
    target: Target,
) -> Arrangement | None:
    """`origins` holds the source address and step of each unit of the cell."""
    streams: list[Stream] = []
    located = {}
    previous = None
    for address, step in sorted(origins):
        if previous is None or address - previous > LINE or step != streams[-1].step:
            streams.append(Stream(address - move.source, step))
        located[address, step] = len(streams) - 1, address - move.source - streams[-1].offset
        previous = address
    steps = tuple(stream.step for stream in streams)
    cell = Cell(unit, tuple(map(located.__getitem__, origins)), steps)
    for permute in target.permutes:
        if pattern := pattern_for(cell, permute, min(inner.extent, 2 * LINE)):
            choices = {"permute": permute, "terms": pattern.terms}
            periods = inner.extent / pattern.period
            return _rows("shuffle", choices, move, unit * len(origins), inner, others)._replace(
                streams=streams,
                least_along=pattern.period,
                details=pattern,
                cost=pattern.cost * (1.5 + 3 / periods),
            )
    return None


def _chain(loops: list[Loop], size: int) -> Iterator[Loop]:
    """The inner loops, for as long as they fill the destination without gaps."""
    for loop in loops:
        if loop.destination != size:
            return
        yield loop
        size *= loop.extent


def _addresses(start: int, loops: Sequence[tuple[int, int]]) -> list[int]:
    addresses = [start]
    for extent, stride in loops:
        addresses = [address + index * stride for address in addresses for index in range(extent)]
    return addresses


def _is_table(stride: int) -> bool:
    return abs(stride) > OPERAND // 2


def _floor_power(number: int) -> int:
    return 1 << number.bit_length() - 1
