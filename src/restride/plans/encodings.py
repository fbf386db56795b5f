"""Steps that turn elements into bytes and back: bit packing, and sparse coordinate lists."""

from dataclasses import dataclass
from math import gcd
from typing import NoReturn

import numpy as np

from restride.plans.operands import Dims, DType, Group, Operands, type_name
from restride.plans.plan import Plan
from restride.plans.steps import Executor, Parts, Reshape, Step
from restride.shapes import ElementType

BYTES = np.dtype(np.uint8)
COORDINATE = np.dtype("<i8")
WIDEST_SAMPLE = 56
"""A wider one could straddle more bytes than the kernels' words have."""


def samples_per_item(bits: int) -> int:
    """The fewest samples of so many bits that fill whole bytes."""
    return 8 // gcd(8, bits)


def value_bits(dtype: DType) -> int:
    """The low bits of an item that hold its value."""
    if dtype.kind == "b":
        return 1
    if dtype.itemsize == 1 and not issubclass(dtype.type, np.flexible):
        return ElementType.of(dtype).bits
    return 8 * dtype.itemsize


def narrows(bits: int, dtype: DType) -> bool:
    """Whether these are integers that keep only their low bits, as samples are often stored."""
    return dtype.kind in "iu" and bits < 8 * dtype.itemsize


def check_fit(lowest: int, highest: int, bits: int, dtype: DType) -> None:
    least = -(1 << (bits - 1)) if dtype.kind == "i" else 0
    most = least + (1 << bits) - 1
    for value in highest, lowest:
        if not least <= value <= most:
            raise ValueError(
                f"{value} does not fit E({bits}), which holds {least} to {most}; "
                "clip the values, or use more bits"
            )


class Encoding(Step):
    def apply(self, executor: Executor, groups: list[Parts], inputs: Operands) -> list[Parts]:
        return [executor.encode(groups[0], inputs[0], self)]

    def folds(self, inputs: Operands) -> bool:
        return False

    def batched(self, inputs: Operands, size: int) -> tuple[Step, ...]:
        # Packed bits fill whole bytes, so the batch can be packed as one long array.
        flat = (size * inputs[0].dims[0],)
        result = (size, *self.results(inputs)[0].dims)
        return Reshape((flat,)), self, Reshape((result,))

    def tangent(self) -> NoReturn:
        raise TypeError(
            f"cannot differentiate the step '{self}': E(n) and sparse layouts hold bytes"
        )


@dataclass(frozen=True)
class PackBits(Encoding):
    """Store each element of a flat array in `bits` bits, low bits first. They fill whole bytes."""

    bits: int

    def results(self, inputs: Operands) -> Operands:
        return (Group((inputs[0].dims[0] * self.bits // 8,), BYTES),)

    def inverse(self, inputs: Operands) -> Step:
        return UnpackBits(self.bits, inputs[0].dtype)

    def folds(self, inputs: Operands) -> bool:
        dtype = inputs[0].dtype
        is_whole = self.bits in (1, 2, 4) and self.bits == value_bits(dtype)
        is_sample = narrows(self.bits, dtype) and self.bits <= WIDEST_SAMPLE and dtype.isnative
        return (is_whole or is_sample) and inputs[0].nbytes > 0

    def __str__(self) -> str:
        return f"pack into {self.bits} bits each"


@dataclass(frozen=True)
class UnpackBits(Encoding):
    bits: int
    dtype: DType

    def results(self, inputs: Operands) -> Operands:
        return (Group((inputs[0].dims[0] * 8 // self.bits,), self.dtype),)

    def inverse(self, inputs: Operands) -> Step:
        return PackBits(self.bits)

    def folds(self, inputs: Operands) -> bool:
        return PackBits(self.bits).folds(self.results(inputs))

    def __str__(self) -> str:
        return f"unpack {type_name(self.dtype)} from {self.bits} bits each"


@dataclass(frozen=True)
class Sparsify(Encoding):
    """List the non-zero elements: `capacity` rows of coordinates, and then as many values."""

    capacity: int

    def results(self, inputs: Operands) -> Operands:
        dims, dtype, _ = inputs[0]
        entry = len(dims) * COORDINATE.itemsize + dtype.itemsize
        return (Group((self.capacity * entry,), BYTES),)

    def inverse(self, inputs: Operands) -> Step:
        return Densify(self.capacity, inputs[0].dims, inputs[0].dtype)

    def __str__(self) -> str:
        return f"list up to {self.capacity} non-zeros"


@dataclass(frozen=True)
class Densify(Encoding):
    capacity: int
    dims: Dims
    dtype: DType

    def results(self, inputs: Operands) -> Operands:
        return (Group(self.dims, self.dtype),)

    def inverse(self, inputs: Operands) -> Step:
        return Sparsify(self.capacity)

    def __str__(self) -> str:
        return f"scatter up to {self.capacity} non-zeros"


def narrowed_bits(plan: Plan) -> int:
    """The bits that the plan packs wider integers into, which their values must fit. Else 0."""
    for step, inputs in plan.steps_with_inputs():
        if isinstance(step, PackBits) and narrows(step.bits, inputs[0].dtype):
            return step.bits
    return 0
