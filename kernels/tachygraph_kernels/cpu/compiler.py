"""The process that compiles the kernels for one instruction set, and writes their object code to standard output.

It needs no such CPU, no C compiler and no writable disk.
"""

import re
import sys

import llvmlite.binding as llvm
from numba import cfunc, types

from tachygraph_kernels.cpu.isa import InstructionSet
from tachygraph_kernels.cpu.kernels import ISA, worker
from tachygraph_kernels.cpu.library import ENTRY, target_machine


def to_ir() -> str:
    """The kernels as LLVM IR, in which only the entry point is visible."""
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


def to_object(source: str, isa: InstructionSet, triple: str | None = None) -> bytes:
    """Optimise the IR for an instruction set. The code that comes out refers to no symbol outside itself."""
    tuned = re.sub(r"(?m)^(define .*) \{$", rf'\1 "tune-cpu"="{isa.tuning}" {{', source)
    module, machine = llvm.parse_assembly(tuned), target_machine(isa, triple)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for function in module.functions:
        function.add_function_attribute("nounwind")
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return machine.emit_object(module)


if __name__ == "__main__":
    sys.stdout.buffer.write(to_object(to_ir(), ISA))
