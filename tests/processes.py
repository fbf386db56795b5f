"""Python in a new process."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent


def run_python(code, *arguments, status=0, **environment):
    """Run `code`, which can import the tests' modules, and check how it ended."""
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    ended = subprocess.run(
        [sys.executable, "-c", dedent(code), *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ended.returncode == status, ended.stdout + ended.stderr
    return ended
