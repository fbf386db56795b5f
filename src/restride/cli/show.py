"""Draw a layout or a partition, or print a plan."""

import argparse
import sys
from pathlib import Path

import numpy as np

import restride as rs
from restride.cli.arguments import add_pattern, integers
from restride.memory.allocation import empty
from restride.plans.relayouts import packing_of, strided_order
from restride.shapes import Shape, as_array_shape, as_shape
from restride.shapes.pictures import draw_svg, draw_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shape", help="such as 'f32[3,5]{1,0:T(2,2)}', or - for standard input")
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--partition", type=int, metavar="N", help="cut it into up to N pieces")
    subject.add_argument("--axes", type=integers, help="show the plan for this transpose")
    subject.add_argument("--to", metavar="LAYOUT", help="show the plan for this relayout")
    add_pattern(parser, subject)
    parser.add_argument("--even", action="store_true", help="spread a partition's remainder")
    parser.add_argument("--svg", metavar="FILE", help="save a picture; - for standard output")


def run(arguments: argparse.Namespace) -> None:
    text = arguments.shape
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig")
    if arguments.axes is None and arguments.to is None and arguments.pattern is None:
        subject: rs.Partition | rs.shapes.BaseShape = as_shape(text)
        if arguments.partition is not None:
            subject = rs.partition(text, arguments.partition, even=arguments.even)
        description = draw_text(subject)
    else:
        description, subject = _plan(as_array_shape(text), arguments)

    if arguments.svg is None:
        print(description)
    elif arguments.svg == "-":
        print(draw_svg(subject))
    else:
        Path(arguments.svg).write_text(draw_svg(subject), encoding="utf-8")


def _plan(shape: Shape, arguments: argparse.Namespace) -> tuple[str, Shape]:
    """The plan explained, and the shape whose picture shows where each element goes."""
    # Explaining reads no data, so the pages of these examples are never touched.
    if (target := arguments.to) is not None:
        (buffer,) = packing_of(shape).outputs
        result = as_array_shape(target) if "[" in target else shape.with_layout(target)
        return rs.plan_relayout(shape, target).explain(np.empty(buffer.dims, buffer.dtype)), result

    order = strided_order(shape, "use --to for its buffer")
    example = empty(shape.dims, shape.element_type.dtype, nbytes=0, axes=order)
    if arguments.pattern is not None:
        if arguments.svg is not None:
            raise ValueError("a pattern has no picture; drop --svg")
        plan = rs.plan_rearrange(shape, arguments.pattern, **arguments.sizes)
        return plan.explain(example), shape
    plan = rs.plan_transpose(shape, arguments.axes)
    layout = rs.Layout.from_major_to_minor([axis % shape.rank for axis in arguments.axes])
    result = shape.with_layout(layout)
    return plan.explain(example), result
