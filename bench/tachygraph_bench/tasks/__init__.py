"""One module per task, each with a `PLUGIN`. None imports torch until a peer is opened."""

from importlib import import_module

from tachygraph_bench.plugin import Plugin


def plugin_for(task: str) -> Plugin:
    return import_module(f"{__name__}.{task}").PLUGIN
