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
_HEAD = 6


@cache
def learn_from_children() -> None:
    """Children write to shared memory without a lock, so each entry has a checksum."""
    board = mmap.mmap(-1, SLOTS * SLOT_BYTES)

    def post(generator: Any, target: Any, choices: Any) -> None:
        if target in (None, target_for("host")):
            entry = pickle.dumps((generator, target is not None, choices))
            if _HEAD + len(entry) <= SLOT_BYTES:
                start = crc32(entry) % SLOTS * SLOT_BYTES
                head = len(entry).to_bytes(2) + crc32(entry).to_bytes(4)
                board[start : start + _HEAD + len(entry)] = head + entry

    def compile_posted() -> None:
        for start in range(0, len(board), SLOT_BYTES):
            if size := int.from_bytes(board[start : start + 2]):
                slot, board[start : start + 2] = board[start : start + _HEAD + size], bytes(2)
                if crc32(slot[_HEAD:]).to_bytes(4) == slot[2:_HEAD]:
                    generator, has_target, choices = pickle.loads(slot[_HEAD:])
                    compiler.compiled(
                        generator, target_for("host") if has_target else None, **choices
                    )

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=compile_posted, after_in_child=lambda: compiler.LISTENERS.add(post)
        )
