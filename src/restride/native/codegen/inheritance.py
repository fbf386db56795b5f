"""Let forked children tell their parent what they compiled, so that later ones inherit it.

A DataLoader forks new workers for each epoch, and the parent never sees their data.
"""

import mmap
import os
import pickle
from functools import cache
from typing import Any
from zlib import crc32

from restride.native.codegen import compiler
from restride.native.codegen.targets import target_for

SLOTS, SLOT_BYTES = 512, 512
_LENGTH, _CHECKSUM = 2, 4
_HEAD = _LENGTH + _CHECKSUM
"""A slot holds an entry's length and checksum, in so many bytes, and then the entry."""


@cache
def learn_from_children() -> None:
    """Children write to shared memory without a lock, so each entry has a checksum."""
    board = mmap.mmap(-1, SLOTS * SLOT_BYTES)

    def post(generator: Any, target: Any, choices: Any) -> None:
        if target in (None, target_for("host")):
            entry = pickle.dumps((generator, target is not None, choices))
            if _HEAD + len(entry) <= SLOT_BYTES:
                start = crc32(entry) % SLOTS * SLOT_BYTES
                head = len(entry).to_bytes(_LENGTH) + crc32(entry).to_bytes(_CHECKSUM)
                board[start : start + _HEAD + len(entry)] = head + entry

    def compile_posted() -> None:
        for start in range(0, len(board), SLOT_BYTES):
            size = int.from_bytes(board[start : start + _LENGTH])
            if not size:
                continue
            slot = board[start : start + _HEAD + size]
            board[start : start + _LENGTH] = bytes(_LENGTH)
            checksum, entry = slot[_LENGTH:_HEAD], slot[_HEAD:]
            if crc32(entry).to_bytes(_CHECKSUM) == checksum:
                generator, has_target, choices = pickle.loads(entry)
                compiler.compiled(generator, target_for("host") if has_target else None, **choices)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=compile_posted, after_in_child=lambda: compiler.LISTENERS.add(post)
        )
