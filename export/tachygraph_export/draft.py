"""What an exporter hands to the pipeline."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tachygraph.probes import Probe
from tachygraph.tasks.base import Forward, Text
from tachygraph_export.graph import Network
from tachygraph_kernels.rows import Array, Signature


@dataclass(frozen=True, kw_only=True)
class Draft:
    task: str
    network: Network
    signature: Signature
    lean: bool
    reference: Forward
    """The original torch model in FP32, run as its authors run it, giving the graph's outputs."""
    probes: Sequence[Sequence[Text]]
    """Groups of texts. The first is short, as the CPU runs it on a bundle's first load; another fills a window."""
    sensitivity: Callable[[Probe], float] | None = None
    """How much the original model amplifies noise on these rows. If given, probes are strings, and may be reworded."""
    probe_options: Mapping[str, Any] = field(default_factory=dict)
    labels: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Tokenizer or vocabularies, by file name."""


def arrays(state: Mapping[str, Any]) -> dict[str, Array]:
    """From torch's tensors."""
    return {name: tensor.detach().float().numpy() for name, tensor in state.items()}
