"""Integers that are packed into fewer bits than their type has, as cameras and WAV files do."""

from functools import reduce
from math import gcd
from operator import or_

from restride.moves.moves import LINE, Loop, Move
from restride.native.arrangement import Arrangement, Kernel, in_rows
from restride.native.codegen.ir import BYTE, Function, Value, integer, vector
from restride.native.runtime.frame import Frame


def packed_samples(move: Move) -> Arrangement:
    """For a dense move whose items are the fewest samples that fill whole bytes."""
    _, old, new, *_ = move.operation
    bits, packs = move.operation.bits, move.operation.packing[1] > 1
    dtype, (items,) = old if packs else new, move.loops
    group = 8 // gcd(8, bits)
    lanes = LINE // _window(bits, dtype.itemsize)
    together = max(1, lanes // group) if items.extent * group >= lanes else 1
    sizes = group * dtype.itemsize, group * bits // 8
    along = Loop(items.extent, *(sizes if packs else sizes[::-1]))
    choices = {"bits": bits, "size": dtype.itemsize, "count": together * group}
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
    frame, window, packed = Frame(k, call), _window(bits, size), count * bits // 8
    words, group = vector(integer(window), count), 8 // gcd(8, bits)
    places = [min(n * bits // 8 + byte, packed - 1) for n in range(count) for byte in range(window)]
    spare = k.constants([8 * window - bits - n * bits % 8 for n in range(count)], words)
    source = frame.source(frame.first_row) + frame.origin * frame.move.item
    destination = frame.destination(frame.first_row)
    for first in k.cover(frame.count, count // group):
        raw = k.load(source + first * (group * bits // 8), vector(BYTE, packed))
        high, shift = raw.pick(places).view(words) << spare, 8 * window - bits
        samples = high.signed_shift(shift) if is_signed else high >> shift
        k.store(samples.convert("trunc", integer(size)), destination + first * (group * size))


def pack_samples(k: Function, call: Value, *, bits: int, size: int, count: int) -> None:
    frame, window, packed = Frame(k, call), _window(bits, size), count * bits // 8
    words, group = vector(integer(window), count), 8 // gcd(8, bits)
    shifts = k.constants([n * bits % 8 for n in range(count)], words)
    # For each byte, where its bits lie among those of the shifted samples. The last is a zero.
    shares = [
        [
            n * window + byte - n * bits // 8
            for n in range(8 * byte // bits, (8 * byte + 7) // bits + 1)
        ]
        for byte in range(packed)
    ]
    layers = [
        [(*each, *[count * window] * 8)[n] for each in shares] for n in range(max(map(len, shares)))
    ]
    source = frame.source(frame.first_row) + frame.origin * frame.move.item
    destination = frame.destination(frame.first_row)
    for first in k.cover(frame.count, count // group):
        samples = k.load(source + first * (group * size), vector(integer(size), count))
        shifted = (samples.convert("zext", integer(window)) & (1 << bits) - 1) << shifts
        raw = shifted.view(vector(BYTE, count * window))
        parts = [raw.pick(layer, k.constant(0, raw.type)) for layer in layers]
        k.store(reduce(or_, parts), destination + first * (group * bits // 8))


UNPACK, PACK = Kernel(unpack_samples, starts_slowly=True), Kernel(pack_samples, starts_slowly=True)
