"""Rewrite a .npy file with other axes, order or dtype, within a memory budget.

The output appears only once it is complete.
"""

import argparse
import re
from contextlib import suppress
from typing import Any, get_args

import numpy as np

from restride.cli.arguments import dtype, integers
from restride.files.convert import DEFAULT_MEMORY, convert
from restride.plans.casting import Casting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN.npy")
    parser.add_argument("destination", metavar="OUT.npy")
    parser.add_argument("--axes", type=integers, help="such as 2,1,0; the default keeps them")
    parser.add_argument(
        "--order", type=str.upper, choices=("C", "F"), default="C", help="of the output (default C)"
    )
    parser.add_argument("--dtype", type=_unambiguous_dtype, help="cast to this, such as float32")
    parser.add_argument(
        "--casting",
        choices=get_args(Casting),
        default="same_kind",
        help="NumPy's rule for which casts are allowed (default %(default)s)",
    )
    parser.add_argument(
        "--memory", default=DEFAULT_MEMORY, help="the budget for buffers (default %(default)s)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace OUT.npy if it exists")


def run(arguments: argparse.Namespace) -> None:
    try:
        convert(
            arguments.source,
            arguments.destination,
            arguments.axes,
            order=arguments.order,
            dtype=arguments.dtype,
            casting=arguments.casting,
            memory=arguments.memory,
            overwrite=arguments.overwrite,
        )
    except (FileExistsError, TypeError, ValueError) as error:
        # The remedy names a keyword, which here is an option.
        message = re.sub(r"pass (\w+)=(?:True|'(\w+)')", _as_option, str(error))
        raise ValueError(message) from None


def _as_option(keyword: re.Match[str]) -> str:
    return " ".join(["pass", f"--{keyword[1]}", *filter(None, [keyword[2]])])


def _unambiguous_dtype(text: str) -> np.dtype[Any]:
    """In a name such as `u8`, XLA counts bits and NumPy counts bytes."""
    meant = dtype(text)
    with suppress(TypeError, ValueError, SyntaxError):
        if (numpys := np.dtype(text.strip())) != meant:
            raise argparse.ArgumentTypeError(
                f"{text} is {meant} to XLA but {numpys} to NumPy; write one of those names"
            )
    return meant
