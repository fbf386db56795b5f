"""Choose the kernel for one move."""

from typing import Any

from restride.engines.moves import LINE, OPERAND, Loop, Move, iterations
from restride.engines.native.arrangement import (
    Arrangement,
    floor_power,
    gapless,
    in_rows,
    is_table,
)
from restride.engines.native.conversions import Conversion
from restride.engines.native.strategies.patterns import MAX_TERMS
from restride.engines.native.strategies.shuffles import shuffles
from restride.engines.native.strategies.tiles import GOOD_ENOUGH, tiled
from restride.engines.native.targets import Target

LONG_RUN = 1024
"""Contiguous bytes from which a run needs no tiling around it."""
SPAN_COST = 32


def arrange(
    move: Move, item: int, new_item: int, conversion: Conversion, target: Target
) -> Arrangement:
    """`item` and `new_item` are the sizes of one scalar, in the source and in the destination."""
    loops = list(move.loops[::-1]) or [Loop(1, item, new_item)]
    inner, others = loops[0], loops[1:]
    run = new_item * iterations(gapless(loops, new_item))
    inner_bytes = inner.extent * new_item
    stays_inner = inner[1:] == (item, new_item)

    if stays_inner and (inner_bytes >= LONG_RUN or not others):
        return in_rows("runs", {}, move, item, inner, others)
    if inner[1:] == (0, new_item) and item in (1, 2, 4, 8) and inner.extent * item >= LINE:
        splat = in_rows("splat", {"item": item}, move, item, inner, others)
        return splat._replace(least_along=LINE // item)
    if move.casts and run < LINE:
        return _scattered("converted_items", {"conversion": conversion}, move, item, loops)
    if stays_inner and run == inner_bytes and (move.casts or run >= 4 * LINE):
        return in_rows("runs", {}, move, item, inner, others)

    if stays_inner:
        # The whole axis is one wide item.
        item, new_item, loops = inner.extent * item, inner_bytes, others
    grain = min(LINE, floor_power(item))
    choices = {"grain": grain, "exact": grain == item}
    if run == new_item:
        return _scattered("items", choices, move, item, loops)
    best = tiled(move, item, new_item, loops, choices, target)
    ways = [best]
    if best.cost > GOOD_ENOUGH or iterations(best.along) <= MAX_TERMS:
        ways += shuffles(move, item, new_item, loops, target)
    return min(map(_with_spans, ways) if move.casts else ways, key=lambda way: way.cost)


def _with_spans(way: Arrangement) -> Arrangement:
    """Add the cost of draining rows one by one, unless they follow each other."""
    length = iterations(way.along)
    if not way.across or way.across[0].destination == length * way.along[0].destination:
        return way
    return way._replace(cost=way.cost + SPAN_COST / (length * way.item))


def _scattered(
    kernel: str, choices: dict[str, Any], move: Move, item: int, loops: list[Loop]
) -> Arrangement:
    """For a destination with gaps between its items."""
    inner = next((loop for loop in loops[:3] if loop.extent >= 8), loops[0])
    if is_table(inner.destination):
        inner = Loop(1, 0, item)
    others = [loop for loop in loops if loop is not inner]
    # Tile around the source's innermost loop, or each of its lines is fetched for one item.
    others.sort(key=lambda loop: min(abs(loop.source) or OPERAND, loop.destination))
    tabled = is_table(inner.source)
    rows = in_rows(kernel, {**choices, "tabled": tabled}, move, item, inner, others)
    return rows._replace(contiguous=False, streams=() if tabled else rows.streams)
