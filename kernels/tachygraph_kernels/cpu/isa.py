"""The instruction sets that the kernels are compiled for."""

import os
import platform
from typing import NamedTuple

from tachygraph_kernels.errors import BackendError

VARIABLE = "TACHYGRAPH_ISA"


class InstructionSet(NamedTuple):
    name: str
    features: tuple[str, ...]
    """What the CPU must have, by LLVM's names."""
    tuning: str
    """The processor for which LLVM orders the instructions."""
    lanes: int
    """The 32-bit lanes of a register."""
    rows: int
    panels: int
    """A matmul's register tile spans so many rows, and so many panels of 16 columns."""
    vnni: bool = False
    """One instruction multiplies and accumulates, also on bytes."""
    winograd: tuple[int, ...] = ()
    """The tile's rows that use Winograd's identity, which moves half their multiplications to the adders."""
    strassen: bool = False
    """Large matmuls use one level of Strassen's method."""


_AVX2 = ("avx2", "fma", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")
_BEST_FIRST = (
    # Only AMD's processors have SSE4a.
    InstructionSet(
        "avx512-vnni-amd", (*_AVX512, "avx512vnni", "sse4a"), "znver4", 16, 6, 3, vnni=True, winograd=(0, 1, 3, 4)
    ),
    InstructionSet("avx512-vnni", (*_AVX512, "avx512vnni"), "sapphirerapids", 16, 6, 3, vnni=True),
    InstructionSet("avx512", _AVX512, "skylake-avx512", 16, 6, 3),
    InstructionSet("avx-vnni", (*_AVX2, "avxvnni"), "alderlake", 8, 6, 1, vnni=True),
    InstructionSet("avx2", _AVX2, "znver3", 8, 4, 1, winograd=(0, 1, 2, 3), strassen=True),
)
INSTRUCTION_SETS = {each.name: each for each in _BEST_FIRST}


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def supported() -> list[InstructionSet]:
    """Those that this machine runs, best first."""
    from llvmlite.binding import get_host_cpu_features

    present = get_host_cpu_features()
    return [each for each in _BEST_FIRST if all(map(present.get, each.features))]


def chosen() -> InstructionSet:
    """The best that this machine runs, unless the environment names another."""
    able = {each.name: each for each in supported()}
    name = os.environ.get(VARIABLE) or next(iter(able), "avx2")
    if name not in able:
        raise BackendError(f"this CPU can't run the {name} kernels; it runs {', '.join(able) or 'none of ours'}")
    return able[name]
