"""Time restride beside the installed peers and a plain copy.

With no shape, it takes a short tour.
"""

import argparse
from collections.abc import Iterable

from restride.bench import table
from restride.bench.cases import TOUR, Case
from restride.bench.contenders import installed_peers
from restride.bench.jobs import VARYING
from restride.bench.measure import Measurement, measure, measure_job
from restride.bench.verbs import VERBS
from restride.cli.arguments import dtype, integers
from restride.plans.transposes import Transpose
from restride.shapes import as_array_shape

LEGEND = """\
gain: the fastest peer's time over restride's, both allocating the result
copy: the time of the fastest plain copy over restride's with out="""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shape", nargs="?", help="an array to transpose, such as 'f32[4096,4096]'")
    parser.add_argument("--axes", type=integers, help="such as 2,0,1; the default reverses them")
    parser.add_argument("--dtype", type=dtype, help="cast to this type in the same pass")


def run(arguments: argparse.Namespace) -> None:
    if arguments.shape is None and (arguments.axes or arguments.dtype is not None):
        raise ValueError("--axes and --dtype need a shape, such as 'f32[4096,4096]'")
    peers = installed_peers()
    if arguments.shape is None:
        print("Whole jobs, with a new input for every call")
        for jobs in VARYING, VERBS:
            _show((measure_job(job, "numpy", peers, calls=30) for job in jobs), peers)
        print("Single calls, repeated")
    cases = TOUR if arguments.shape is None else (_case(arguments),)
    _show((measure(case, peers=peers, rounds=2) for case in cases), peers)
    print(LEGEND)


def _show(measurements: Iterable[Measurement | None], peers: list[str]) -> None:
    print(table.heading(peers), flush=True)
    results = []
    for measured in filter(None, measurements):
        results.append(measured)
        print(table.row(measured, peers), flush=True)
    print(table.summary(results), end="\n\n")


def _case(arguments: argparse.Namespace) -> Case:
    shape = as_array_shape(arguments.shape)
    if not shape.size:
        raise ValueError(f"{shape} is empty, so there is nothing to time")
    axes = Transpose(arguments.axes).permutation(shape.rank)
    cast = None if arguments.dtype is None else arguments.dtype.name
    name = shape.text(layouts=False)
    return Case(name, "transpose", shape.element_type.dtype.name, shape.dims, axes, cast=cast)
