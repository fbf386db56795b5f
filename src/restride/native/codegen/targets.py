"""The processors that kernels are generated for."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from restride.settings import Isa
from restride.threads import import_late


class Lookup(NamedTuple):
    """An instruction that picks lanes of one vector by indices known only at run time."""

    intrinsic: str
    width: int
    lane: int
    zeroes: bool
    """Whether a negative index gives zero."""

    def __str__(self) -> str:
        return f"{self.width} bytes"


_LOOKUPS = {
    "avx512vbmi": Lookup("llvm.x86.avx512.permvar.qi.512", 64, 1, False),
    "avx512f": Lookup("llvm.x86.avx512.permvar.si.512", 64, 4, False),
    "avx2": Lookup("llvm.x86.avx2.permd", 32, 4, False),
    "ssse3": Lookup("llvm.x86.ssse3.pshuf.b.128", 16, 1, True),
    "neon": Lookup("llvm.aarch64.neon.tbl1.v16i8", 16, 1, True),
}


class Target(NamedTuple):
    triple: str
    cpu: str
    features: frozenset[str]
    absent: frozenset[str] = frozenset()
    """Naming a processor enables all that it might have, but a hypervisor can hide some of that."""

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def lookups(self) -> list[Lookup]:
        """Widest first."""
        return [lookup for name, lookup in _LOOKUPS.items() if name in self.features]

    @property
    def converts_float16(self) -> bool:
        return not self.features.isdisjoint({"f16c", "neon"})


AARCH64 = Target("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"}))

_X86_LEVELS = {
    "sse2": frozenset({"sse2"}),
    "avx2": frozenset({"sse2", "ssse3", "avx", "avx2", "f16c"}),
}


@cache
def target_for(isa: Isa) -> Target:
    llvm = import_late("llvmlite.binding")
    triple = llvm.get_process_triple()
    if triple.startswith(("aarch64", "arm64")):
        host = AARCH64._replace(triple=triple)
    elif triple.startswith("x86_64"):
        features = llvm.get_host_cpu_features()
        present = frozenset(name for name, on in features.items() if on)
        host = Target(triple, llvm.get_host_cpu_name(), present, frozenset(features) - present)
    else:
        raise RuntimeError(f"it has kernels for x86-64 and AArch64, and this is {triple}")
    if isa == "host":
        return host
    if not _X86_LEVELS[isa] <= host.features:
        raise ValueError(f"this processor ({host.cpu}) cannot run isa={isa!r}; use 'host'")
    return Target(triple, "x86-64" if isa == "sse2" else "haswell", _X86_LEVELS[isa], host.absent)


def cache_bytes(level: int, usual: int) -> int:
    """The size of this processor's cache, kept near `usual`, for which the kernels were tuned."""
    try:
        text = Path(f"/sys/devices/system/cpu/cpu0/cache/index{level}/size").read_text()
        return min(max(int(text.strip().removesuffix("K")) << 10, usual // 4), 2 * usual)
    except (OSError, ValueError):
        return usual
