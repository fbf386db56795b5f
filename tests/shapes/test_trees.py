import copy
import pickle

import pytest

from restride.shapes import ShapeError, ShapeTree, parse_shape

SHAPE = "(f32[2], (s8[], ()), token[])"
PATHS = [(), (0,), (1,), (1, 0), (1, 1), (2,)]


@pytest.fixture
def tree():
    return ShapeTree.from_values(SHAPE, "abcdef")


def values(pairs):
    return "".join(value for _, value in pairs)


def test_lookup(tree):
    assert [tree.find(path) for path in PATHS] == list(range(6))
    tree[1, 0], tree[2], tree[()] = "XYZ"
    assert values(tree) == "ZbcXeY"


@pytest.mark.parametrize("path", [3, -1, (0, 0), (1, 2), (1, 1, 0)])
def test_bounds_are_checked(tree, path):
    assert path not in tree
    with pytest.raises(IndexError, match="no node at"):
        tree[path] = "x"


def test_an_empty_tuple_is_no_leaf(tree):
    assert [path for path in PATHS if tree.is_leaf(path)] == [(0,), (1, 0), (2,)]
    assert (tree.leaf_count, ShapeTree().leaf_count, len(ShapeTree())) == (3, 0, 1)


def test_orders(tree):
    assert values(reversed(tree)) == "fedcba"
    assert (values(tree.leaves()), values(tree.leaves(reverse=True))) == ("bdf", "fdb")
    seen = []
    tree.visit(lambda path, _: seen.append(path), post_order=True)
    assert seen == PATHS[::-1]


def test_an_update_stops_at_the_first_error(tree):
    with pytest.raises(KeyError):
        tree.update(lambda _, value: {"a": "A", "b": "B"}[value])
    assert values(tree) == "ABcdef"


def test_each_node_has_its_own_initial_value():
    tree = ShapeTree(SHAPE, [[]])
    tree[0][0].append(1)
    assert tree[2] == [[]]


@pytest.mark.parametrize(
    "duplicate",
    [
        ShapeTree.copy,
        copy.copy,
        copy.deepcopy,
        lambda tree: pickle.loads(pickle.dumps(tree)),
        lambda tree: tree.subtree(()),
        lambda tree: tree.map(str),
    ],
)
def test_copies_are_equal_and_independent(tree, duplicate):
    other = duplicate(tree)
    assert other == tree
    other[0] = "x"
    assert other != tree


def test_a_subtree_has_rebased_paths(tree):
    assert list(tree.map(str.upper).subtree(1)) == [((), "C"), ((0,), "D"), ((1,), "E")]


def test_equality_looks_at_paths_and_not_at_array_shapes():
    assert ShapeTree("(f32[2])", 1) == ShapeTree("(s8[])", 1)
    assert ShapeTree("(s8[], ())", 1) != ShapeTree("((s8[]))", 1)
    assert ShapeTree("()", 1) != ShapeTree("(s8[])", 1)


def test_shapes_must_match(tree):
    equal = parse_shape(SHAPE)
    tree.replace_shape(equal)
    assert tree.shape is equal
    with pytest.raises(ShapeError, match="differs"):
        tree.replace_shape("()")
    with pytest.raises(ShapeError, match="must agree"):
        tree.copy_subtree(tree, 0, (1, 0))
    with pytest.raises(ShapeError, match="6 nodes, got 2"):
        ShapeTree.from_values(SHAPE, "ab")
