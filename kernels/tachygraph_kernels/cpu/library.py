"""The compiled kernels: cached as a file of object code, and loaded without importing Numba.

Numba's own cache would not do. It is tied to the CPU that filled it, and so misses in a container image; it overlooks
changes in imported files; and loading from it makes a server import all of Numba.
"""

import ctypes
import hashlib
import logging
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from tachygraph_kernels import machine
from tachygraph_kernels.cpu.isa import VARIABLE, InstructionSet
from tachygraph_kernels.errors import BackendError

log = logging.getLogger("tachygraph")

ENTRY = "tachygraph_work"
Work = Callable[[int, int, int, int, int], int]
"""The entry point, `kernels.worker.work`. It releases the GIL."""
_TUNING = "fast-dpwssd"
"""Without it, LLVM splits vpdpwssd into two instructions to shorten a latency that our tiles hide."""


def features(isa: InstructionSet) -> str:
    return ",".join(f"+{name}" for name in (*isa.features, _TUNING))


def target_machine(isa: InstructionSet, triple: str | None = None) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple = triple or llvm.get_process_triple()
    target = llvm.Target.from_triple(f"{triple}-elf" if "windows" in triple else triple)  # MCJIT loads only ELF.
    return target.create_target_machine("x86-64-v3", features(isa), opt=3, reloc="pic", codemodel="small")


@cache
def version() -> str:
    """Identifies the kernels' source and the LLVM that compiles them."""
    files = [*sorted(Path(__file__).parent.rglob("*.py")), Path(__file__).parents[1] / "program.py"]
    source = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(source + f"{llvmlite.__version__} {sys.platform}".encode()).hexdigest()[:16]


def folder() -> Path:
    return machine.cache_folder() / "cpu-kernels"


def path(isa: InstructionSet) -> Path:
    return folder() / f"{isa.name}.{version()}.bin"


def read(isa: InstructionSet) -> bytes | None:
    """The cached object code. Its file begins with the SHA-256 of the rest."""
    with suppress(OSError):
        data = path(isa).read_bytes()
        if hashlib.sha256(data[32:]).digest() == data[:32]:
            return data[32:]
    return None


def write(isa: InstructionSet, code: bytes) -> None:
    folder().mkdir(parents=True, exist_ok=True)
    path(isa).write_bytes(hashlib.sha256(code).digest() + code)


def environment(isa: InstructionSet) -> dict[str, str]:
    """What the compiler's process runs with. Numba takes its target from there, and for the whole process."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    numba = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": features(isa), "NUMBA_OPT": "0"}
    # An empty entry of the path would mean the user's folder.
    return inherited | numba | {VARIABLE: isa.name, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def compile_kernels(isa: InstructionSet) -> bytes:
    command = [sys.executable, "-P", "-m", "tachygraph_kernels.cpu.compiler"]
    try:
        done = subprocess.run(command, env=environment(isa), stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode:
            raise OSError(done.stderr.decode(errors="replace")[-2000:])
    except OSError as error:
        raise BackendError(f"Numba can't compile the {isa.name} kernels: {error}") from error
    return done.stdout


def link(code: bytes, isa: InstructionSet) -> Work:
    # That memory manager keeps code and constants together, as the small code model needs.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(isa), use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    work = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 5)(engine.get_function_address(ENTRY))
    engine.detach()  # The code must outlive every thread that may be in it.
    return work


@cache
def load(isa: InstructionSet) -> Work:
    """The kernels from the cache, or else compiled, and kept there if it can be written."""
    if (code := read(isa)) is None:
        log.warning("compiling the %s kernels for this CPU, which takes some seconds", isa.name)
        code = compile_kernels(isa)
        try:
            write(isa, code)
        except OSError:
            log.warning("every start will compile them, until TACHYGRAPH_CACHE names a folder that can keep them")
    return link(code, isa)
