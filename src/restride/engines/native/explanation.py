"""A schedule in words, for `plan.explain`."""

from restride.engines.native.conversions import COPY
from restride.engines.native.schedule import Schedule


def explained(schedule: Schedule) -> list[str]:
    arranged, along, across = schedule.arrangement, schedule.along, schedule.across
    blocks, steps = schedule.block_count, schedule.steps
    if steps:
        heading = f"  {blocks} cells, each taken through the cache in {len(steps)} steps:"
        return [heading, *[f"  {line}" for step in steps for line in explained(step)]]

    groups = {"outer": schedule.outer, "across": across.loops, "along": along.loops}
    loops = [f"{name} {' '.join(map(str, some[::-1]))}" for name, some in groups.items() if some]
    choices = ", ".join(
        f"{name}={value.width if name == 'permute' else value}"
        for name, value in arranged.choices.items()
    )
    kernel = f"{arranged.kernel}({choices})" if choices else arranged.kernel
    cast = "" if schedule.conversion in (None, COPY) else f", casting {schedule.conversion}"
    return [
        f"  loops (extent, source stride, destination stride): {'; '.join(loops)}",
        f"  kernel: {kernel}{cast}, {'streaming' if schedule.streaming else 'cached'} stores",
        f"  blocks: {blocks}, of {across.block} rows by {along.block} items "
        f"of {arranged.item} bytes",
    ]
