"""List the instruction sets that the kernels are compiled for, and choose one for this CPU."""

import os
import platform
from typing import NamedTuple

from tachygraph_kernels.errors import BackendError

VARIABLE = "TACHYGRAPH_ISA"


class InstructionSet(NamedTuple):
    name: str
    features: tuple[str, ...]
    """The CPU must have these features, which go by LLVM's names."""
    tuning: str
    """LLVM schedules the instructions for this processor."""
    lanes: int
    """A vector register has this many 32-bit lanes."""
    rows: int
    panels: int
    """A matmul's register tile spans `rows` rows and `panels` panels of 16 columns."""
    vnni: bool = False
    """With VNNI, one instruction multiplies and accumulates int16 or int8 values."""
    winograd: tuple[int, ...] = ()
    """These rows of the tile use Winograd's identity, which trades half their multiplications for additions."""
    strassen: bool = False
    """If this is true, large matmuls use one level of Strassen's method."""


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
    """Return the instruction sets that this CPU supports, best first."""
    from llvmlite.binding import get_host_cpu_features

    present = get_host_cpu_features()
    return [each for each in _BEST_FIRST if all(map(present.get, each.features))]


def chosen() -> InstructionSet:
    """Return the best instruction set that this CPU supports, or the one that TACHYGRAPH_ISA names."""
    available = {each.name: each for each in supported()}
    name = os.environ.get(VARIABLE) or next(iter(available), "avx2")
    if name not in available:
        raise BackendError(f"this CPU can't run the {name} kernels; it runs {', '.join(available) or 'none of ours'}")
    return available[name]
