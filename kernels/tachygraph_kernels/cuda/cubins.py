"""Compile Triton kernels to cubins, and cache those as files."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tachygraph_kernels import machine
from tachygraph_kernels.compilation import read_cached, run_compiler, write_cached
from tachygraph_kernels.cuda.steps import FP8, Buffer, Launch, Step
from tachygraph_kernels.errors import BackendError

_POINTERS = {FP8: "*fp8e4nv", "float16": "*fp16", "float32": "*fp32", "int32": "*i32", "int64": "*i64", "uint8": "*u8"}
_HEADER = 4
"""A cached kernel begins with this many bytes for the size of the kernel's shared memory. The cubin follows."""


class Variant(NamedTuple):
    """A variant holds everything that the compiled code of a launch depends on."""

    kernel: str
    types: tuple[str | None, ...]
    aligned: tuple[int, ...]
    constants: tuple[tuple[str, Any], ...]
    warps: int
    stages: int


class Cubin(NamedTuple):
    code: bytes
    shared: int


def _type(argument: Buffer | float | None) -> str | None:
    if isinstance(argument, Buffer):
        return _POINTERS[argument.dtype]
    return None if argument is None else "fp32" if isinstance(argument, float) else "i32"


def variant(launch: Launch) -> Variant:
    aligned = (i for i, each in enumerate(launch.arguments) if isinstance(each, Buffer) and each.address % 16 == 0)
    types, constants = tuple(map(_type, launch.arguments)), tuple(sorted(launch.constants.items()))
    return Variant(launch.kernel, types, tuple(aligned), constants, launch.warps, launch.stages)


def variants(steps: Iterable[Step]) -> list[Variant]:
    return list(dict.fromkeys(variant(step) for step in steps if isinstance(step, Launch)))


@cache
def _source_digest() -> str:
    files = sorted(Path(__file__).with_name("kernels").glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _file_name(wanted: Variant, capability: int) -> str:
    key = hashlib.sha256(repr((_source_digest(), tuple(wanted))).encode()).hexdigest()[:20]
    return f"{wanted.kernel}.sm_{capability}.{key}.cubin"


def _read(name: str, folders: Sequence[Path]) -> Cubin | None:
    for folder in folders:
        if data := read_cached(folder / name):
            return Cubin(data[_HEADER:], int.from_bytes(data[:_HEADER]))
    return None


def store(found: dict[Variant, Cubin], capability: int, folder: Path) -> None:
    """Write the cubins in `found`, which were compiled for `capability`, to `folder`."""
    for wanted, (code, shared) in found.items():
        write_cached(folder / _file_name(wanted, capability), shared.to_bytes(_HEADER) + code)


def obtain(wanted: Sequence[Variant], capability: int, folders: Sequence[Path] = ()) -> dict[Variant, Cubin]:
    """Return the `wanted` cubins from `folders` or the user's cache. Missing ones are compiled and cached."""
    own = machine.cache_folder() / "cubins"
    found = {each: cubin for each in wanted if (cubin := _read(_file_name(each, capability), [*folders, own]))}
    if missing := [each for each in wanted if each not in found]:
        workers = min(machine.cpus(), -(-len(missing) // 2))
        with ThreadPoolExecutor(workers) as pool:
            for compiled in pool.map(lambda first: _compile(missing[first::workers], capability), range(workers)):
                found |= compiled
                with suppress(OSError):
                    store(compiled, capability, own)
    return found


def _compile(wanted: Sequence[Variant], capability: int) -> dict[Variant, Cubin]:
    """Compile in a subprocess, because the compiler holds the GIL and can't share a process with the interpreter."""
    try:
        with tempfile.TemporaryDirectory() as scratch:
            environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": scratch}
            module, request = "tachygraph_kernels.cuda.compiler", json.dumps(wanted).encode()
            run_compiler(module, str(capability), scratch, environment=environment, stdin=request)
            sizes = json.loads(Path(scratch, "shared.json").read_bytes())
            return {each: Cubin(Path(scratch, f"{i}.cubin").read_bytes(), sizes[i]) for i, each in enumerate(wanted)}
    except OSError as error:
        raise BackendError(
            f"can't compile kernels for sm_{capability}. It takes Triton and a temporary folder; "
            f"`tachygraph build` stores the result in the bundle.\n{error}"
        ) from error
