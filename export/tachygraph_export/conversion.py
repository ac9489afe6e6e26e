"""Define what each model's exporter hands to the pipeline."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tachygraph.probes import Probe
from tachygraph.task import Forward, Text
from tachygraph_export.graph import Network
from tachygraph_kernels.rows import Array, Signature


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """A conversion is a checkpoint's ONNX graph, with everything else that goes into its bundle or checks it."""

    task: str
    network: Network
    signature: Signature
    native: bool
    """This is true for a native graph, which the `cpu` and `cuda` backends can run, and false for a traced one."""
    reference: Forward
    """This runs the original torch model in FP32, as its authors run it, and gives the graph's outputs."""
    probes: Sequence[Sequence[Text]]
    """These are groups of texts. The first is short, as a bundle's first load runs it. Another fills a window."""
    sensitivity: Callable[[Probe], float] | None = None
    """This measures how much the original model amplifies noise. If it is given, probe strings may be reworded."""
    probe_options: Mapping[str, Any] = field(default_factory=dict)
    labels: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """These are the contents of the tokenizer or vocabulary files, by file name."""


def arrays(state: Mapping[str, Any]) -> dict[str, Array]:
    """Convert a torch state dict to FP32 NumPy arrays."""
    return {name: tensor.detach().float().numpy() for name, tensor in state.items()}
