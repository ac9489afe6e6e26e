"""Use programmatic dependent launch, by which a kernel on sm_90 or later starts while the previous one still runs."""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait


@triton.jit
def await_inputs(OVERLAP: tl.constexpr) -> None:
    """Wait for the previous kernel. Every program must call this before it reads or writes an activation.

    Weights and indices may be read earlier.
    """
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()


@triton.jit
def prefetch(pointers: tl.tensor) -> None:
    """Start fetching these addresses into the L2 cache."""
    tl.inline_asm_elementwise("prefetch.global.L2 [$1];", "=r,l", [pointers], dtype=tl.int32, is_pure=False, pack=1)
