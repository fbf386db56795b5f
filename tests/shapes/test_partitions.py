import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from restride.shapes import Layout, Shape, ShapeError, partition


@given(st.lists(st.integers(1, 6), min_size=1, max_size=3), st.integers(1, 50), st.data())
def test_pieces_cover_the_array_once(dims, target, data):
    order = data.draw(st.permutations(range(len(dims))))
    pieces = partition(Shape("f32", dims, Layout(order)), target, even=data.draw(st.booleans()))
    owners = np.full(dims, -1)
    for number, piece in enumerate(pieces):
        assert set(owners[piece].flat) == {-1}
        owners[piece] = number
    assert len(pieces) <= target
    assert list(map(pieces.locate, np.ndindex(*dims))) == owners.ravel().tolist()


@pytest.mark.parametrize(("even", "sizes"), [(False, [1] * 7 + [8]), (True, [2] * 7 + [1])])
def test_where_the_remainder_goes(even, sizes):
    assert [piece.stop - piece.start for (piece,) in partition([15], 8, even=even)] == sizes


def test_bounds_are_physical_and_slices_logical():
    pieces = partition("f32[5,3]{0,1}", 4)
    assert pieces.bounds(-1) == ((1, 2), (2, 3))
    assert pieces[-1] == (slice(2, 5), slice(1, 3))
    assert {pickle.loads(pickle.dumps(pieces))} == {pieces}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: partition((4,), 0), ShapeError, "at least 1 piece"),
        (lambda: partition((), 2), ShapeError, "at least one dimension"),
        (lambda: partition((4, 0), 2), ShapeError, "every size"),
        (lambda: partition((4,), counts=[]), ShapeError, "from 1 to 1 counts"),
        (lambda: partition((4,), counts=[5]), ShapeError, "1 to 4 pieces, not 5"),
        (lambda: partition((4,)), TypeError, "either"),
        (lambda: partition((4,), 2, counts=[2]), TypeError, "either"),
        (lambda: partition(np.array([4, 4]), 2), TypeError, "shape_of"),
        (lambda: partition("f32[4]sparse{2}", 2), ShapeError, "dense"),
        (lambda: partition((4,), 2)[2], IndexError, "2 pieces"),
        (lambda: partition((4,), 2).locate(4), IndexError, "out of bounds"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
