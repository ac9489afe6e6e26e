"""Each system's error against the original model, and the precision that it reports."""

from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch

from tachygraph_bench import systems
from tachygraph_bench.tasks import plugin_for

pytestmark = pytest.mark.filterwarnings("ignore")  # torch's tracer
_RANGES = {"fp32": (0, 1e-5), "fp16": (1e-5, 0.1), "bf16": (1e-4, 0.1), "int8": (1e-4, 0.5)}


@pytest.mark.parametrize("task", ["entities", "linebreaks", "restore"])
@pytest.mark.parametrize("name", ["torch", "torch-bf16", "openvino", "openvino-fp32-streams", "stock-int8"])
def test_a_peers_error_on_the_probes_fits_its_precision(task, name, setup_of, monkeypatch):
    plugin = plugin_for(task)
    (peer,) = (each for each in plugin.peers if each.name == name)
    if not all(map(find_spec, peer.needs)):
        pytest.skip(f"needs {peer.needs}")
    monkeypatch.setattr(systems, "start_torch", lambda _: None)
    setup = replace(setup_of(task), threads=1 + peer.per_core, trust_remote_code=True)
    with torch.no_grad():
        system = systems.BaselineSystem(setup, peer)
        error = system.error(plugin.logits)
    precision = system.details().get("precision", peer.precision or "fp32")
    assert peer.precision in ("", precision)
    low, high = _RANGES[precision]
    assert low <= error < high
