"""The benchmark suite: `python -m tests.bench --help`."""
