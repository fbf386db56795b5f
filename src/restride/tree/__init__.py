"""Stack, concat, sample and flatten nested containers of arrays."""

from restride.tree.batching import concat, stack, take, unstack
from restride.tree.raveling import Spec, ravel, unravel

__all__ = ["Spec", "concat", "ravel", "stack", "take", "unravel", "unstack"]
