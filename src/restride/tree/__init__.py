"""Stack, concat and flatten nested dicts, lists, tuples and named tuples of arrays."""

from restride.tree.batching import concat, stack, unstack
from restride.tree.raveling import Spec, ravel, unravel

__all__ = ["Spec", "concat", "ravel", "stack", "unravel", "unstack"]
