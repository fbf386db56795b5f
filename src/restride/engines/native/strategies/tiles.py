"""Transposes: a run in the destination crossed with a run in the source."""

from math import prod
from typing import Any

from restride.engines.moves import LINE, OPERAND, Loop, Move, iterations
from restride.engines.native.arrangement import (
    Arrangement,
    floor_power,
    in_rows,
    is_narrow,
    is_table,
)
from restride.engines.native.targets import Target
from restride.shapes.tiling import round_up

PLAIN = 1, 2, 4, 8, 16
LONG_SIDE = 4096
"""Bytes beyond which a side gains nothing from further loops."""
ROW_COST = 3
"""The instructions that it takes to tabulate a row."""
GOOD_ENOUGH = 0.14
"""At this cost a kernel keeps up with memory."""


def tiled(
    move: Move, item: int, new_item: int, loops: list[Loop], choices: dict[str, Any], target: Target
) -> Arrangement:
    """Register tiles where they pay, else the same blocks an item at a time with `choices`."""
    along, across, rest = _sides(loops, new_item)
    source, destination = move.source, move.destination
    for number, (extent, source_step, step) in enumerate(across):
        if source_step < 0:
            source += (extent - 1) * source_step
            destination += (extent - 1) * step
            across[number] = Loop(extent, -source_step, -step)

    cost = (3 if choices["exact"] else 5) / item
    if len(along) == 1 and not across and not is_table(along[0].source):
        strided = in_rows("items", {**choices, "tabled": False}, move, item, along[0], rest)
        return strided._replace(cost=cost)
    totals = [iterations(side) for side in (along, across)]
    row_cost = ROW_COST / (totals[0] * item)
    cost += row_cost
    tabled = {**choices, "tabled": True}
    best = Arrangement("items", tabled, source, destination, item, along, across, rest, cost=cost)
    spacing = across[0].source if across else 0
    # Items that must be spread out or drawn together need an instruction that shuffles bytes.
    is_plain = item in PLAIN and spacing == item
    is_odd = (item in (3, 6, 12) and spacing == item) or (item in PLAIN and spacing == 2 * item)
    if not (is_plain or (is_odd and target.permutes)):
        return best

    rows, columns = (floor_power(min(total, LINE // item)) for total in totals)
    waste = round_up(totals[0], rows) * round_up(totals[1], columns) / prod(totals)
    moves = 1 if is_plain else 3
    cost = waste / item * ((moves + rows.bit_length() / 2) / columns + moves / rows)
    if is_narrow(item, rows, columns):
        cost = waste / item * ((moves + 0.5) / columns + (moves + columns.bit_length() - 1) / rows)
    elif min(rows, columns) * item >= LINE // 2:
        cost = min(cost, GOOD_ENOUGH)
    cost += row_cost
    if cost >= best.cost:
        return best
    choices = {"item": item, "spacing": spacing, "along": rows, "across": columns}
    return best._replace(
        kernel="tile", choices=choices, least_along=rows, least_across=columns, cost=cost
    )


def _sides(loops: list[Loop], new_item: int) -> tuple[list[Loop], list[Loop], list[Loop]]:
    """Grow both runs a loop at a time. A loop that both want goes to the shorter."""
    along, across, rest = loops[:1], list[Loop](), loops[1:]
    along_bytes = loops[0].extent * new_item
    across_bytes = min([abs(loop.source) for loop in rest if loop.source], default=OPERAND)
    if is_table(across_bytes) or across_bytes >= max(abs(loops[0].source), 2 * LINE):
        across_bytes = -1
    while True:
        for_along = rest and rest[0].destination == along_bytes and along_bytes < LONG_SIDE
        for_across = [loop for loop in rest if abs(loop.source) == across_bytes]
        if across and across_bytes >= LONG_SIDE:
            for_across = []
        if for_along and (not for_across or (across and along_bytes <= 2 * across_bytes)):
            along.append(rest.pop(0))
            along_bytes *= along[-1].extent
        elif for_across:
            across.append(rest.pop(rest.index(for_across[0])))
            across_bytes *= across[-1].extent
        else:
            return along, across, rest
