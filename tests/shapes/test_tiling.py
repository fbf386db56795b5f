import numpy as np
from hypothesis import given

from tests.shapes.strategies import dense_shapes

PADDING = -1


def pad_to(array, dims):
    padded = np.full(dims, PADDING)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def memory_image(shape):
    """Each slot's row-major element number, by running the tiling as array operations."""
    tiling = shape.tiling()
    array = np.arange(shape.size).reshape(shape.dims).transpose(tiling.order)
    assert array.shape == tiling.dims
    array = pad_to(array, tiling.padded)
    for stage in tiling.stages:
        array = pad_to(array.reshape(stage.merged), stage.padded)
        array = array.reshape(stage.split).transpose(stage.permutation)
        assert array.shape == stage.tiled
    assert array.size == tiling.size
    return pad_to(array.ravel(), tiling.aligned_size).tolist()


@given(dense_shapes())
def test_offsets_and_indices_agree_with_the_stages(shape):
    image, indices = memory_image(shape), list(np.ndindex(shape.dims))
    assert [image[shape.offset(index)] for index in indices] == list(range(shape.size))
    for offset, element in enumerate(image):
        assert shape.index(offset) == (None if element == PADDING else indices[element])
