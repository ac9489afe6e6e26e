"""The tasks. Each module or package in this folder is imported, and registers its task's record.

This module also exports all that a new task needs. It may live in any file that is imported before it is used.
"""

import pkgutil
from importlib import import_module

from tachygraph.errors import BundleError
from tachygraph.formats.result import Result
from tachygraph.options import Help, Options
from tachygraph.spec import TASKS, TaskSpec, register, resolve
from tachygraph.task import Estimate, Task

__all__ = ["TASKS", "Estimate", "Help", "Options", "Result", "Task", "TaskSpec", "register", "task_class"]


def task_class(name: str) -> type[Task]:
    """Import the pipeline class of the task that a bundle names."""
    if name not in TASKS:
        raise BundleError(f"this bundle is for `{name}`, a task that this release does not have: upgrade tachygraph")
    return resolve(TASKS[name].pipeline)


for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
