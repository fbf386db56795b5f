"""Rewrite an array with other axes, order, dtype or format, within a memory budget.

The output appears only once it is complete.
"""

import argparse
import re
from contextlib import suppress
from typing import Any, get_args

import numpy as np

from restride.cli.arguments import add_pattern, dtype, integers, numbers
from restride.files.convert import convert
from restride.plans.casting import Casting

_KEYWORDS = [
    "order",
    "dtype",
    "casting",
    "scale",
    "offset",
    "shape",
    "skip",
    "chunks",
    "memory",
    "overwrite",
    "dataset",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="a .npy, .zarr, .h5 or headerless file")
    parser.add_argument("destination", metavar="OUT", help="a .npy, .zarr, .h5 or .raw file")
    move = parser.add_mutually_exclusive_group()
    move.add_argument("--axes", type=integers, help="such as 2,1,0; the default keeps them")
    add_pattern(parser, move)
    parser.add_argument(
        "--order", type=str.upper, choices=("C", "F"), default="C", help="of the output (default C)"
    )
    parser.add_argument(
        "--dtype", type=_unambiguous_dtype, help="cast to this, such as float32 or native"
    )
    parser.add_argument(
        "--casting",
        choices=get_args(Casting),
        default="same_kind",
        help="NumPy's rule for which casts are allowed (default %(default)s)",
    )
    parser.add_argument("--scale", type=numbers, help="multiply by this, or by one for each column")
    parser.add_argument("--offset", type=numbers, help="and then add this")
    parser.add_argument("--shape", help="of a headerless input, such as 's16[30000,384]'")
    parser.add_argument("--skip", type=int, default=0, help="the bytes before its items")
    parser.add_argument("--dataset", help="the array's name in an HDF5 file or a zarr group")
    parser.add_argument("--out-dataset", help="its name in the output, if that differs")
    parser.add_argument("--chunks", type=integers, help="of the output, such as 64,64,64")
    parser.add_argument("--memory", help="the budget for buffers (default 256MB)")
    parser.add_argument("--overwrite", action="store_true", help="replace the array if it exists")


def run(arguments: argparse.Namespace) -> None:
    keywords = {name: getattr(arguments, name) for name in _KEYWORDS}
    if arguments.out_dataset is not None:
        keywords["dataset"] = arguments.dataset, arguments.out_dataset
    move = arguments.axes if arguments.pattern is None else arguments.pattern
    try:
        convert(arguments.source, arguments.destination, move, **keywords, **arguments.sizes)
    except (FileExistsError, TypeError, ValueError) as error:
        # The remedy names a keyword, which here is an option.
        message = re.sub(r"pass (\w+)=(?:True|'(\w+)')?", _as_option, str(error))
        raise ValueError(message) from None


def _as_option(remedy: re.Match[str]) -> str:
    keyword, value = remedy.groups()
    return f"pass --{keyword} {value}" if value else f"pass --{keyword}"


def _unambiguous_dtype(text: str) -> Any:
    """In a name such as `u8`, XLA counts bits and NumPy counts bytes."""
    if text.strip().lower() in ("native", "="):
        return "="
    meant = dtype(text)
    with suppress(TypeError, ValueError, SyntaxError):
        if (numpys := np.dtype(text.strip())) != meant:
            raise argparse.ArgumentTypeError(
                f"{text} is {meant} to XLA but {numpys} to NumPy; write one of those names"
            )
    return meant
