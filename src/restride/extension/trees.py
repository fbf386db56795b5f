"""What an adapter needs to walk the samples of a batch."""

from restride.tree.options import for_each_leaf
from restride.tree.structure import columns, map_leaves
