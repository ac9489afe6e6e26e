"""The tasks' benchmark plugins. Each module has a `PLUGIN`, and imports torch only when a peer is loaded."""

from importlib import import_module

from tachygraph_bench.plugin import Plugin


def plugin_for(task: str) -> Plugin:
    return import_module(f"{__name__}.{task}").PLUGIN
