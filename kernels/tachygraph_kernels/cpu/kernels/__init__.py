"""These kernels are written in Numba. Only the compiler's subprocess imports them, once for each instruction set.

Float arithmetic is always on 16 lanes, in the order in which it is written, and integer sums are exact. So no result
depends on the instruction set, on the tiles or on the thread that computes it.
"""

import os

from tachygraph_kernels.cpu.isa import INSTRUCTION_SETS, VARIABLE

ISA = INSTRUCTION_SETS[os.environ[VARIABLE]]
