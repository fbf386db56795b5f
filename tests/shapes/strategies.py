"""Hypothesis strategies for valid layouts and shapes."""

from hypothesis import strategies as st

from restride.shapes import (
    ElementType,
    Layout,
    OpaqueShape,
    PaddingValue,
    Shape,
    SparseLayout,
    TokenShape,
    TupleShape,
)

sizes = st.lists(st.integers(0, 5), max_size=3)
tiles = st.builds(
    lambda leading, last: (*leading, last),
    st.lists(st.sampled_from([1, 2, 3, "*"]), max_size=2),
    st.integers(1, 4),
)


@st.composite
def dense_layouts(draw, dims, padded=True):
    padded = padded and draw(st.booleans())
    return Layout(
        draw(st.permutations(range(len(dims)))),
        padded_dims=[size + draw(st.integers(0, 2)) for size in dims] if padded else (),
        padding_value=draw(st.sampled_from(PaddingValue)) if padded else "unset",
        tiles=draw(st.lists(tiles, max_size=2)),
        tail_alignment=draw(st.sampled_from([1, 1, 7])),
        element_bits=draw(st.sampled_from([0, 0, 4, 32])),
        memory_space=draw(st.integers(0, 2)),
    )


@st.composite
def dense_shapes(draw):
    dims = draw(sizes)
    return Shape(draw(st.sampled_from(ElementType)), dims, draw(dense_layouts(dims)))


@st.composite
def array_shapes(draw, current_xla):
    """Any array shape, or with `current_xla` one that is neither padded nor sparse."""
    dims = draw(st.lists(st.integers(0, 300) | st.none(), max_size=4))
    layouts = dense_layouts(dims, padded=not current_xla and None not in dims)
    if dims and not current_xla:
        layouts |= st.builds(SparseLayout, st.integers(0, 99))
    dynamic = [draw(st.booleans()) for _ in dims]
    return Shape(draw(st.sampled_from(ElementType)), dims, draw(layouts), dynamic=dynamic)


def value_shapes(current_xla=False):
    leaves = array_shapes(current_xla) | st.sampled_from([TokenShape(), OpaqueShape()])
    return st.recursive(
        leaves, lambda inner: st.builds(TupleShape, st.lists(inner, max_size=7)), max_leaves=8
    )
