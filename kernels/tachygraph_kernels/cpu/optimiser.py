"""Optimise the LLVM IR that Numba writes for one instruction set."""

import re
from typing import Any

import llvmlite.binding as llvm

from tachygraph_kernels.cpu.isa import InstructionSet


def optimised(source: str, isa: InstructionSet, machine: Any) -> Any:
    """Return the IR `source` as an optimised module for `machine`. Its code refers to no symbol outside itself."""
    tuned = re.sub(r"(?m)^(define .*) \{$", rf'\1 "tune-cpu"="{isa.tuning}" {{', source)
    module = llvm.parse_assembly(tuned)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for function in module.functions:
        function.add_function_attribute("nounwind")
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return module
