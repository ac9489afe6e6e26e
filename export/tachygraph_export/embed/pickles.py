"""Read a checkpoint that flair pickled, without running any code that the file names."""

import io
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from tachygraph.errors import ExportError


class Dictionary:
    """This stands in for `flair.data.Dictionary`, and receives its attributes."""

    item2idx: dict[bytes, int]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Functions are wrapped, as a pickle can set attributes on whatever it is given.
        allowed = {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *parts: torch._utils._rebuild_tensor_v2(*parts),
            "flair.data.Dictionary": type("Dictionary", (Dictionary,), {}),
            # A dictionary that has been used holds a cache, a defaultdict(int). These two are inert stubs for it.
            "collections.defaultdict": lambda *_: {},
            "builtins.int": None,
        }
        if f"{module}.{name}" not in allowed:
            raise ExportError(f"it names {module}.{name}, which a Flair language model does not need. Nothing was run")
        return allowed[f"{module}.{name}"]


def load(path: Path) -> Any:
    """Load with a restricted unpickler. `weights_only=True` can't read pickle protocol 4, which flair uses."""
    restricted = SimpleNamespace(
        __name__=__name__, Unpickler=_Unpickler, load=lambda file, **options: _Unpickler(file, **options).load()
    )
    # From memory, torch.load does not try the file as a tar archive, which it would unpack.
    data = io.BytesIO(path.read_bytes())
    try:
        if data.getbuffer()[:2] == b"PK" and any("constants.pkl" in name for name in zipfile.ZipFile(data).namelist()):
            raise ExportError("it is a TorchScript archive, which holds code. Nothing was run")
        data.seek(0)
        return torch.load(data, map_location="cpu", pickle_module=restricted, weights_only=False)
    except ExportError as error:
        raise ExportError(f"{path} is refused: {error}") from None
    except Exception as error:  # A damaged pickle can raise anything.
        raise ExportError(f"{path} is damaged, or is not a checkpoint that flair saved ({error!r})") from error
