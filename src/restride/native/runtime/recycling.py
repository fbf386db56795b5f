"""Memory for results: carved from large mappings, and kept for a while when it is freed.

The idle ranges stand in a short table, oldest first. One that leaves the table unused goes back to
the system, and a mapping ends with its last range.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from restride.moves.moves import LINE
from restride.native import tuning
from restride.native.codegen.compiler import compiled, immortal
from restride.native.codegen.ir import Function, Number, Record, Value, size_of
from restride.native.codegen.python import c_call
from restride.native.runtime import pages
from restride.native.runtime.pages import HUGE_PAGE, PAGE
from restride.settings import idle_memory_limit
from restride.threads import NO_FORK


class _Mapping(NamedTuple):
    start: int
    end: int
    in_use: int
    """The bytes that are in results or in the table."""


class _Range(NamedTuple):
    """In the table, or in the line before a result's data."""

    mapping: int
    start: int
    end: int
    offered: int
    """From here to the end, the system is free to take the pages."""


class _Table(NamedTuple):
    """Followed by the ranges."""

    limit: int
    used: int
    """The bytes that the ranges take in the table."""
    demand: int
    """The bytes asked for since all was last given back."""
    locked: int
    """For Pythons without a GIL. Its holder runs no Python, so no fork can find it set."""


_RANGE = size_of(_Range)
_LONGEST = 1 << 60


@cache
def _table_address() -> int:
    size = size_of(_Table) + (tuning.IDLE_RANGES + 1) * _RANGE
    table = immortal(ctypes.create_string_buffer(size))
    ctypes.c_int64.from_buffer(table).value = idle_memory_limit()
    if hasattr(os, "register_at_fork"):
        # Both processes would have to copy these pages to use them, which is slower than new ones.
        os.register_at_fork(before=lambda: keep_at_most(0))
    return ctypes.addressof(table)


def keep_at_most(nbytes: int) -> None:
    """Give back what is idle beyond this, now. From then on the setting's limit holds again."""
    with NO_FORK:  # No other thread may be making the table.
        ctypes.c_int64.from_address(_table_address()).value = idle_memory_limit()
    ctypes.PYFUNCTYPE(None, ctypes.c_int64)(compiled(give_back))(nbytes)


def give_back(k: Function, limit: Value) -> None:
    k.compile_quickly()
    with _locked(k):
        k.call(compiled(trim), limit)
        _table(k).demand = 0


def allocate(k: Function, _context: Value, size: Value) -> None:
    k.compile_quickly()
    with _locked(k):
        data = _carve(k, size)
        k.call(compiled(trim), _table(k).limit)
    k.leave(data)


def _carve(k: Function, size: Value) -> Value:
    length = (k.minimum(size, _LONGEST) + (LINE + PAGE - 1)) & -PAGE
    _table(k).demand = k.minimum(_table(k).demand + length, HUGE_PAGE)
    best, least = k.variable(0), k.variable(2 * _LONGEST)
    for idle in _idle_ranges(k):
        room = idle.end - idle.start
        with k.when((room >= length) & (room <= least.value)):
            best.value, least.value = idle.address, room
    with k.when(best.value == 0):
        spare = k.maximum(-length + tuning.MAPPING, length >> 3)
        roomy = (length + spare + (HUGE_PAGE - 1)) & -HUGE_PAGE
        # A few small results would each pin a mapping, if memory were given back between them.
        fits = (_table(k).demand == HUGE_PAGE) & (roomy - length <= _table(k).limit >> 1)
        best.value = k.call(compiled(new_range), k.select(fits, roomy, length))
    with k.when(best.value == 0):
        k.call(compiled(trim), 0)
        best.value = k.call(compiled(new_range), length)

    data = k.variable(0)
    with k.when(best.value != 0):
        idle = Record(_Range, best.value)
        start, taken = idle.start, Record(_Range, idle.start)
        taken.mapping, taken.start, taken.end = idle.mapping, start, start + length
        idle.start, idle.offered = taken.end, k.maximum(idle.offered, taken.end)
        with k.when(idle.start == idle.end):
            _remove(k, idle)
        data.value = start + LINE
    return data.value


def new_range(k: Function, length: Value) -> None:
    """Add a new mapping to the table, and return its range, or zero."""
    k.compile_quickly()
    mapping = Record(_Mapping, c_call(k, "malloc", size_of(_Mapping)))
    with k.when(mapping.address == 0):
        k.leave()
    alignment = k.select(length >= HUGE_PAGE, HUGE_PAGE, PAGE)
    mapping.start = pages.map_pages(k, length + alignment - PAGE)
    with k.when(mapping.start == 0):
        c_call(k, "free", mapping.address)
        k.leave()
    mapping.end, mapping.in_use = mapping.start + length + alignment - PAGE, length
    start = (mapping.start + alignment - 1) & -alignment
    _shrink(k, mapping, start, start + length)
    pages.advise_huge_pages(k, start, length)
    k.leave(_append(k, mapping.address, start, start + length, start).address)


def _shrink(k: Function, mapping: Record, start: Value, end: Value) -> None:
    if pages.CAN_SHRINK:
        for low, high in (mapping.start, start), (end, mapping.end):
            with k.when(low < high):
                pages.unmap_pages(k, low, high - low)
        mapping.start, mapping.end = start, end


def release(k: Function, _context: Value, data: Value, _size: Value) -> None:
    k.compile_quickly()
    with k.when(data != 0), _locked(k):
        joined = _join_idle(k, Record(_Range, data - LINE))
        with k.when(joined.end - joined.start > _table(k).limit):
            k.call(compiled(discard), joined.address)
        k.call(compiled(trim), _table(k).limit)


def _join_idle(k: Function, freed: Record) -> Record:
    mapping, start, end = freed.mapping, k.variable(freed.start), k.variable(freed.end)
    offered = k.variable(freed.end)
    for idle in _idle_ranges(k):
        follows, precedes = idle.start == end.value, idle.end == start.value
        with k.when((idle.mapping == mapping) & (follows | precedes)):
            start.value = k.minimum(start.value, idle.start)
            end.value = k.maximum(end.value, idle.end)
            offered.value = k.maximum(offered.value, idle.offered)
            _remove(k, idle)
    return _append(k, mapping, start.value, end.value, offered.value)


def trim(k: Function, limit: Value) -> None:
    """Keep the newest ranges that fit `limit`, and offer all but the very newest to the system."""
    k.compile_quickly()
    kept, count = k.variable(0), k.variable(0)
    may_hold = k.variable(limit // tuning.HELD_SHARE)
    for idle in _idle_ranges(k):
        count.value += 1
        total = kept.value + idle.end - idle.start
        with k.either((total <= limit) & (count.value <= tuning.IDLE_RANGES)) as (fits, exceeds):
            with fits:
                kept.value = total
                _offer_beyond(k, idle, may_hold.value)
                may_hold.value -= idle.offered - idle.start
            with exceeds:
                k.call(compiled(discard), idle.address)


def _offer_beyond(k: Function, idle: Record, held: Value) -> None:
    with k.when(idle.offered - idle.start > held):
        # Whole huge pages where that can be, since the system would split any other.
        start = k.maximum((idle.start + held) & -HUGE_PAGE, idle.start)
        end = k.minimum((idle.offered + (HUGE_PAGE - 1)) & -HUGE_PAGE, idle.end)
        pages.offer_pages(k, start, end - start)
        idle.offered = start


def discard(k: Function, address: Value) -> None:
    k.compile_quickly()
    idle = Record(_Range, address)
    mapping = Record(_Mapping, idle.mapping)
    mapping.in_use -= idle.end - idle.start
    with k.either(mapping.in_use == 0) as (whole, part):
        with whole:
            pages.unmap_pages(k, mapping.start, mapping.end - mapping.start)
            c_call(k, "free", mapping.address)
        with part:
            # Otherwise Linux would in time fill the hole, to make a huge page of what is left.
            pages.advise_huge_pages(k, mapping.start, mapping.end - mapping.start, wanted=False)
            pages.drop_pages(k, idle.start, idle.end - idle.start)
            start = k.select(idle.start == mapping.start, idle.end, mapping.start)
            _shrink(k, mapping, start, k.select(idle.end == mapping.end, idle.start, mapping.end))
    _remove(k, idle)


def capacity(data: Value) -> Value:
    return Record(_Range, data - LINE).end - data


def _table(k: Function) -> Record:
    return Record(_Table, k.constant(_table_address()))


@contextmanager
def _locked(k: Function) -> Iterator[None]:
    lock = _table(k).address_of("locked")
    for _ in k.while_(lambda: k.atomic("xchg", lock, 1) != 0):
        k.pause()
    yield
    k.atomic("xchg", lock, 0)


def _table_end(k: Function) -> Value:
    return _table(k).address + size_of(_Table) + _table(k).used


def _idle_ranges(k: Function) -> Iterator[Record]:
    """Newest first, so that the loop may remove the one that it is at."""
    end = _table_end(k)
    for offset in k.range(0, _table(k).used, _RANGE):
        yield Record(_Range, end - _RANGE - offset)


def _append(k: Function, *fields: Number) -> Record:
    new = Record(_Range, _table_end(k))
    for name, value in zip(_Range._fields, fields, strict=True):
        setattr(new, name, value)
    _table(k).used += _RANGE
    return new


def _remove(k: Function, idle: Record) -> None:
    _table(k).used -= _RANGE
    c_call(k, "memmove", idle.address, idle.address + _RANGE, _table_end(k) - idle.address)
