"""The `restride` command."""

import argparse
import sys
from collections.abc import Sequence

from restride.cli import bench, convert, show


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="restride", description="Move tensor data at the speed of a plain copy."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in bench, show, convert:
        summary = (module.__doc__ or "").partition("\n")[0]
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    parsed = parser.parse_args(arguments)
    try:
        parsed.run(parsed)
    except (ValueError, TypeError, OSError, MemoryError) as error:
        # The message may quote a file name or other text of the user's.
        line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(error))
        print(f"restride: {line or type(error).__name__}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
