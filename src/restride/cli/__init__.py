"""The `restride` command."""

import argparse
import re
import signal
import sys
from collections.abc import Sequence

from restride import ShapeError, __version__
from restride.cli import bench, convert, show


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parsed = _parser().parse_args(_with_negative_lists(arguments))
    try:
        parsed.run(parsed)
    except (ValueError, TypeError, OSError, MemoryError, ModuleNotFoundError) as error:
        print(f"restride: {_printable(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT.value
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="restride", description="Move tensor data at the speed of a plain copy."
    )
    parser.add_argument("--version", action="version", version=f"restride {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in ("bench", bench), ("show", show), ("convert", convert):
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _printable(error: Exception) -> str:
    """Its message, with control characters escaped: it may quote a file name or other input."""
    # Only the lines of a `ShapeError` are our own: they point into the text.
    kept = "\n" if isinstance(error, ShapeError) else ""
    message = "".join(c if c.isprintable() or c in kept else repr(c)[1:-1] for c in str(error))
    return message or type(error).__name__


def _with_negative_lists(arguments: Sequence[str]) -> list[str]:
    """argparse takes `-1,0,1` or `-1e3` for an option, unless it starts with a space."""
    return [f" {text}" if re.fullmatch(r"-[\d.][-+\d.e, ]*", text) else text for text in arguments]
