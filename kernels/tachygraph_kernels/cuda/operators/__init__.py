"""The operators that the `cuda` backend knows.

Each module here has OPERATORS, from an ONNX operator's or local function's name to its rule. A rule takes the
builder, the node's inputs as values, and its attributes by keyword, and returns its output or a list of them.
"""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any


@cache
def rules() -> dict[str, Callable[..., Any]]:
    modules = (import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return {name: rule for module in modules for name, rule in module.OPERATORS.items()}
