"""Run a kernel compiler in a subprocess, and keep its output in files that detect their own damage."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_DIGEST_BYTES = 32


def run_compiler(module: str, *arguments: str, environment: Mapping[str, str], stdin: bytes = b"") -> bytes:
    """Run the Python `module` with this process's import path, and return its standard output.

    A failure raises OSError, with the end of the module's standard error as its message.
    """
    path = os.pathsep.join(filter(None, sys.path))  # An empty entry would mean the user's working folder.
    command, variables = [sys.executable, "-P", "-m", module, *arguments], {**environment, "PYTHONPATH": path}
    done = subprocess.run(command, input=stdin, env=variables, capture_output=True, check=False)
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace")[-2000:])
    return done.stdout


def write_cached(path: Path, data: bytes) -> None:
    """Write `data` to `path`, preceded by its SHA-256."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(hashlib.sha256(data).digest() + data)


def read_cached(path: Path) -> bytes | None:
    """Return the data that `write_cached` wrote to `path`, or None if the file is missing or damaged."""
    with suppress(OSError):
        content = path.read_bytes()
        digest, data = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if hashlib.sha256(data).digest() == digest:
            return data
    return None
