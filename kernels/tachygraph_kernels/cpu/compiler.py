"""Compile the kernels for one instruction set, and write their object code to standard output.

This module runs as a subprocess. It needs no CPU with that instruction set, no C compiler and no writable disk.
"""

import sys

import llvmlite.binding as llvm
from numba import cfunc, types

from tachygraph_kernels.cpu.kernels import ISA, worker
from tachygraph_kernels.cpu.library import ENTRY, target_machine
from tachygraph_kernels.cpu.optimiser import optimised


def to_ir() -> str:
    """Return the kernels as LLVM IR, in which only the entry point is visible."""
    entry = cfunc(types.int64(*[types.int64] * 5), error_model="numpy", _nrt=False)(worker.work)
    module = llvm.parse_assembly(entry.inspect_llvm())
    for value in (*module.functions, *module.global_variables):
        if value.name == entry.native_name:
            value.name = ENTRY
        elif not value.is_declaration:
            value.linkage = "internal"
    for function in module.functions:
        # In one huge function, the inner loops would run short of registers.
        if "tachygraph_kernels" in function.name and not any(b"alwaysinline" in each for each in function.attributes):
            function.add_function_attribute("noinline")
    return str(module)


if __name__ == "__main__":
    target = target_machine(ISA)
    sys.stdout.buffer.write(target.emit_object(optimised(to_ir(), ISA, target)))
