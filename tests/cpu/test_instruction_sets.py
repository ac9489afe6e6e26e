"""Every instruction set compiles to the instructions that it is meant for, and gives the same bits.

One that this CPU lacks is emulated: its own IR is compiled for AVX2, with its dot products written out as Intel's
manual defines them.
"""

import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest

import tachygraph
from cpu_programs import linear, wide_batch
from tachygraph import probes
from tachygraph.bundle import Bundle
from tachygraph.sources import find_bundle
from tachygraph.tasks import TASKS
from tachygraph_kernels.cpu import isa, library
from tachygraph_kernels.cpu.optimiser import optimised

AVX2, STORED = isa.INSTRUCTION_SETS["avx2"], Path(__file__).parents[1] / "stored/entities-int8-0.2.0"
DOT = re.compile(r"declare <(\d+) x i32> @(llvm\.x86\.avx512\.(vpdpwssd|vpdpbusd|pmaddw)[\w.]*)\(.*")


def ir_of(instructions):
    code = "from tachygraph_kernels.cpu import compiler; print(compiler.to_ir())"
    return subprocess.check_output([sys.executable, "-c", code], env=library.environment(instructions), text=True)


def written_out(match):
    lanes, name, kind = int(match[1]), match[2], match[3]
    count, element, extension = (4, "i8", "zext") if kind == "vpdpbusd" else (2, "i16", "sext")
    sums, narrow, wide = f"<{lanes} x i32>", f"<{count * lanes} x {element}>", f"<{count * lanes} x i32>"
    lines = [
        f"define internal {sums} @{name}({'' if kind == 'pmaddw' else f'{sums} %s0, '}{narrow} %a, {narrow} %b) {{",
        f"%s0 = freeze {sums} zeroinitializer" if kind == "pmaddw" else "",
        f"%x = {extension} {narrow} %a to {wide}\n%y = sext {narrow} %b to {wide}\n%p = mul {wide} %x, %y",
    ]
    for k in range(count):
        picked = ", ".join(f"i32 {count * lane + k}" for lane in range(lanes))
        lines.append(
            f"%t{k} = shufflevector {wide} %p, {wide} %p, {sums} <{picked}>\n%s{k + 1} = add {sums} %s{k}, %t{k}"
        )
    return "\n".join([*lines, f"ret {sums} %s{count}\n}}"])


def emulated(source):
    source = DOT.sub(written_out, source).replace("@llvm.x86.avx512.", "@emulated.")
    source = re.sub(r'call (<\d+ x i32>) asm sideeffect "", "=v,0"\(\1 ([^)]+)\).*', r"freeze \1 \2", source)
    machine = library.target_machine(AVX2)
    return machine.emit_object(optimised(source, AVX2, machine))


def outputs():
    """Return results that exercise every kernel and every kind of tile."""
    found = [linear(*wide_batch(), gelu=True)]
    for path, precision in [*((find_bundle("demo", task).path, "int16") for task in TASKS), (STORED, "int8")]:
        with tachygraph.load(path, backend="cpu", precision=precision) as model:
            for rows, expected in probes.load(Bundle.open(path)):
                found += model.forward(rows, tuple(expected)).values()
    return [each.tobytes() for each in found]


@pytest.fixture(scope="module")
def expected():
    return outputs()


def run_with(monkeypatch, instructions, code):
    work = library.link(code, AVX2)
    monkeypatch.setattr(isa, "chosen", lambda: instructions)
    monkeypatch.setattr(library, "load", lambda _: work)
    return outputs()


def tiles(assembly):
    """Return the branch-free loops that consist mostly of dot products."""
    loops = re.findall(r"(?m)^(\.LBB\w+):\n((?:\t[^j\n].*\n|\t?\n)*)\tj\w+\t\1$", assembly)
    return [body for _, body in loops if len(re.findall("vpdp|vpmaddwd", body)) >= 8]


@pytest.mark.parametrize("instructions", isa.INSTRUCTION_SETS.values(), ids=isa.INSTRUCTION_SETS)
def test_an_instruction_set(instructions, expected, monkeypatch):
    source, machine = ir_of(instructions), library.target_machine(instructions)
    module = optimised(source, instructions, machine)
    assert all(each.name.startswith("llvm.") for each in module.functions if each.is_declaration)
    assembly = machine.emit_assembly(module.clone())
    assert not re.search(r"mem(set|cpy|move)|@PLT", assembly)
    assert ("%zmm" in assembly) == (instructions.lanes == 16) and ("vpdpbusd" in assembly) == instructions.vnni
    assert len(tiles(assembly)) >= 4
    for loop in tiles(assembly):
        assert "%rsp" not in loop and ("vpmaddwd" in loop) != instructions.vnni, loop
    code = machine.emit_object(module) if instructions in isa.supported() else emulated(source)
    assert run_with(monkeypatch, instructions, code) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="calls Windows code from Linux")
def test_the_code_for_windows(expected, monkeypatch):
    """The code is compiled as for Windows, and entered through a wrapper with Linux's calling convention."""
    arguments = ", ".join(f"i64 %a{number}" for number in range(5))
    source = ir_of(AVX2).replace(f"@{library.ENTRY}(", "@on_windows(")
    source += f"""define x86_64_sysvcc i64 @{library.ENTRY}({arguments}) {{
        %outcome = call i64 @on_windows({arguments}) noinline
        ret i64 %outcome
    }}"""
    machine = library.target_machine(AVX2, "x86_64-pc-windows-msvc")
    module = optimised(source, AVX2, machine)
    assembly = machine.emit_assembly(module.clone())
    assert "chkstk" not in assembly and re.search(r"vmovaps\t%xmm6, .*%rsp", assembly)
    assert run_with(monkeypatch, AVX2, machine.emit_object(module)) == expected


def test_the_best_that_the_cpu_has_is_chosen(monkeypatch):
    monkeypatch.delenv(isa.VARIABLE, raising=False)
    for each in isa.INSTRUCTION_SETS.values():
        monkeypatch.setattr(llvm, "get_host_cpu_features", lambda each=each: dict.fromkeys(each.features, True))
        assert isa.chosen() == each
    monkeypatch.setenv(isa.VARIABLE, "avx512")
    with pytest.raises(tachygraph.BackendError, match="can't run the avx512 kernels; it runs avx2"):
        isa.chosen()


def test_llvm_knows_every_feature_by_that_name():
    assert {name for each in isa.INSTRUCTION_SETS.values() for name in each.features} < set(
        llvm.get_host_cpu_features()
    )
