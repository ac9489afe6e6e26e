"""Compiled kernels, cached as files."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tachygraph_kernels import machine
from tachygraph_kernels.cuda.steps import FP8, Buffer, Launch, Step
from tachygraph_kernels.errors import BackendError

_POINTERS = {FP8: "*fp8e4nv", "float16": "*fp16", "float32": "*fp32", "int32": "*i32", "int64": "*i64", "uint8": "*u8"}
_HEADER = 36
"""A cached file is the SHA-256 of the rest, four bytes for the shared memory's size, and the cubin."""


class Variant(NamedTuple):
    """Everything that the compiled code of a launch depends on."""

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
        with suppress(OSError):
            data = (folder / name).read_bytes()
            if hashlib.sha256(data[32:]).digest() == data[:32]:
                return Cubin(data[_HEADER:], int.from_bytes(data[32:_HEADER]))
    return None


def store(found: dict[Variant, Cubin], capability: int, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for wanted, (code, shared) in found.items():
        body = shared.to_bytes(4) + code
        (folder / _file_name(wanted, capability)).write_bytes(hashlib.sha256(body).digest() + body)


def obtain(wanted: Sequence[Variant], capability: int, folders: Sequence[Path] = ()) -> dict[Variant, Cubin]:
    """From `folders` or the user's cache, or else compiled and kept in that cache."""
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
    """In another process: the compiler holds the GIL, and can't share a process with Triton's interpreter."""
    path = os.pathsep.join(filter(None, sys.path))  # an empty entry would mean the user's folder
    try:
        with tempfile.TemporaryDirectory() as scratch:
            settings = {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": scratch, "PYTHONPATH": path}
            done = subprocess.run(
                [sys.executable, "-P", "-m", "tachygraph_kernels.cuda.compiler", str(capability), scratch],
                input=json.dumps(wanted),
                env=os.environ | settings,
                capture_output=True,
                text=True,
                check=False,
            )
            if done.returncode:
                raise OSError(done.stderr[-2000:])
            sizes = json.loads(Path(scratch, "shared.json").read_bytes())
            return {each: Cubin(Path(scratch, f"{i}.cubin").read_bytes(), sizes[i]) for i, each in enumerate(wanted)}
    except OSError as error:
        raise BackendError(
            f"can't compile kernels for sm_{capability}. It takes Triton and a temporary folder; "
            f"`tachygraph build` stores the result in the bundle.\n{error}"
        ) from error
