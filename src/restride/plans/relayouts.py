"""Requests that move between a logical array and its images in memory."""

from collections.abc import Iterator
from dataclasses import dataclass

from restride.plans.encodings import PackBits, Sparsify, samples_per_item
from restride.plans.fill import ZERO, Fill
from restride.plans.operands import Dims, Group, Operands
from restride.plans.plan import Plan, Request
from restride.plans.steps import Pad, Permute, Reshape, Slice, Step
from restride.shapes import (
    ElementType,
    Layout,
    PaddingValue,
    Shape,
    ShapeError,
    SparseLayout,
    Tiling,
)
from restride.shapes.tiling import round_up


@dataclass(frozen=True)
class Relayout(Request):
    """From a buffer that holds `source` to one in the `target` layout.

    None on either side stands for the logical array, which makes this a pack or an unpack.
    """

    source: Shape | None
    target: Layout | SparseLayout | None

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        logical = operands[0]
        steps: tuple[Step, ...] = ()
        if self.source is not None:
            packing = packing_of(self.source)
            (logical,) = packing.inputs
            if operands != packing.outputs:
                raise ValueError(
                    f"a buffer for {self.source} is {packing.outputs[0]}, got {operands[0]}; "
                    "check the shape, or flatten and view the buffer"
                )
            steps = packing.inverse.steps
        return steps if self.target is None else steps + pack_plan(logical, self.target).steps


def layout_of(shape: Shape) -> Layout | SparseLayout:
    return shape.layout or Layout.default(shape.rank)


def strided_order(shape: Shape, remedy: str) -> Dims:
    """The shape's axes from major to minor, if there is no more to its layout than that."""
    layout = layout_of(shape)
    if not isinstance(layout, Layout) or layout.tiles or layout.padded_dims or layout.element_bits:
        raise ValueError(f"no strided array has the layout {layout}; {remedy}")
    return layout.major_to_minor


def packing_of(shape: Shape) -> Plan:
    """From the shape's logical array to its buffer."""
    return pack_plan(Group.of(shape), layout_of(shape))


def pack_plan(logical: Group, layout: Layout | SparseLayout) -> Plan:
    if problem := layout.problem(logical.dims):
        raise ShapeError(f"{logical} cannot have the layout {layout}: {problem}")
    if isinstance(layout, SparseLayout):
        if logical.dtype.hasobject:
            raise TypeError(f"{logical.dtype} is not plain bytes, so it has no sparse layout")
        return Plan((logical,), (Sparsify(layout.max_elements),))

    steps: list[Step] = []
    current: Operands = (logical,)
    for step in _dense_steps(logical, layout):
        results = step.results(current)
        if isinstance(step, Permute):
            if step.axes == tuple(range(len(step.axes))):
                continue
        elif results == current and not isinstance(step, PackBits):
            continue
        if isinstance(step, Reshape) and steps and isinstance(steps[-1], Reshape):
            steps.pop()
        steps.append(step)
        current = results
    return Plan((logical,), tuple(steps))


def _dense_steps(logical: Group, layout: Layout) -> Iterator[Step]:
    tiling = Tiling.of(logical.dims, layout)
    yield Permute(tiling.order)
    yield Pad((tiling.padded,), _fill(layout.padding_value, logical))
    for stage in tiling.stages:
        yield Reshape((stage.merged,))
        yield Pad((stage.padded,))
        yield Reshape((stage.split,))
        yield Permute(stage.permutation)
    yield Reshape(((tiling.size,),))

    bits, count = layout.element_bits, tiling.aligned_size
    # Packing works on whole bytes, so pad up to those, and afterwards drop the bytes not needed.
    yield Pad(((round_up(count, samples_per_item(bits)),),))
    if bits:
        element_type = ElementType.of(logical.dtype)
        if bits < element_type.bits and logical.dtype.kind not in "biu":
            raise ShapeError(f"E({bits}) is too narrow for {element_type}; cast to a narrower type")
        yield PackBits(bits)
        nbytes = -(-count * bits // 8)
        yield Slice(((nbytes,),))


def _fill(padding: PaddingValue, logical: Group) -> Fill:
    if padding in (PaddingValue.UNSET, PaddingValue.ZERO, PaddingValue.UNKNOWN):
        return ZERO
    return Fill(padding.scalar(logical.dtype.newbyteorder("=")))
