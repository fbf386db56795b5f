"""Integers that are packed into fewer bits than their type has, as cameras and WAV files do."""

from functools import reduce
from itertools import zip_longest
from math import gcd
from operator import or_

from restride.moves.moves import LINE, Loop, Move
from restride.native.arrangement import Arrangement, Kernel, in_rows
from restride.native.codegen.ir import BYTE, Function, Value, integer, vector
from restride.native.runtime.frame import Frame
from restride.plans.encodings import samples_per_item


def packed_samples(move: Move) -> Arrangement:
    """For a dense move whose items are the fewest samples that fill whole bytes."""
    operation, bits = move.operation, move.operation.bits
    packs = operation.packing[1] > 1
    dtype = operation.source if packs else operation.destination
    (items,) = move.loops
    per_item = samples_per_item(bits)
    lanes = LINE // _window(bits, dtype.itemsize)
    together = max(1, lanes // per_item) if items.extent * per_item >= lanes else 1
    sizes = per_item * dtype.itemsize, per_item * bits // 8
    along = Loop(items.extent, *(sizes if packs else sizes[::-1]))
    choices = {"bits": bits, "size": dtype.itemsize, "count": together * per_item}
    if not packs:
        choices["is_signed"] = dtype.kind == "i"
    arranged = in_rows(PACK if packs else UNPACK, choices, move, along.source, along, [])
    return arranged._replace(least_along=together, contiguous=False)


def _window(bits: int, size: int) -> int:
    """The bytes of a word that holds a sample, wherever in its first byte that starts."""
    return max(size, 1 << ((bits + 7 - gcd(8, bits)) // 8).bit_length())


def unpack_samples(
    k: Function, call: Value, *, bits: int, size: int, count: int, is_signed: bool
) -> None:
    frame = Frame(k, call)
    window, per_item = _window(bits, size), samples_per_item(bits)
    packed = count * bits // 8
    words = vector(integer(window), count)
    places = [min(n * bits // 8 + byte, packed - 1) for n in range(count) for byte in range(window)]
    spare = k.constants([8 * window - bits - n * bits % 8 for n in range(count)], words)
    source = frame.source(frame.first_row) + frame.origin * frame.move.item
    destination = frame.destination(frame.first_row)
    shift = 8 * window - bits
    for first in k.cover(frame.count, count // per_item):
        raw = k.load(source + first * (per_item * bits // 8), vector(BYTE, packed))
        high = raw.pick(places).view(words) << spare
        samples = high.signed_shift(shift) if is_signed else high >> shift
        k.store(samples.convert("trunc", integer(size)), destination + first * (per_item * size))


def pack_samples(k: Function, call: Value, *, bits: int, size: int, count: int) -> None:
    frame = Frame(k, call)
    window, per_item = _window(bits, size), samples_per_item(bits)
    packed = count * bits // 8
    words = vector(integer(window), count)
    shifts = k.constants([n * bits % 8 for n in range(count)], words)
    # For each packed byte, the bytes of the shifted samples that have a share in it.
    shares = [
        [
            n * window + byte - n * bits // 8
            for n in range(8 * byte // bits, (8 * byte + 7) // bits + 1)
        ]
        for byte in range(packed)
    ]
    # A layer takes one share of each byte, or else the zero that follows the samples.
    layers = list(zip_longest(*shares, fillvalue=count * window))
    source = frame.source(frame.first_row) + frame.origin * frame.move.item
    destination = frame.destination(frame.first_row)
    for first in k.cover(frame.count, count // per_item):
        samples = k.load(source + first * (per_item * size), vector(integer(size), count))
        shifted = (samples.convert("zext", integer(window)) & (1 << bits) - 1) << shifts
        raw = shifted.view(vector(BYTE, count * window))
        parts = [raw.pick(layer, k.constant(0, raw.type)) for layer in layers]
        k.store(reduce(or_, parts), destination + first * (per_item * bits // 8))


UNPACK = Kernel(unpack_samples, starts_slowly=True)
PACK = Kernel(pack_samples, starts_slowly=True)
