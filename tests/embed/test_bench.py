from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch

import tachygraph
from tachygraph_bench.peers import embed as peers
from tachygraph_bench.plugin import Setup
from tachygraph_bench.tasks.embed import PLUGIN

TEXTS = ["Diz iſt ein rede.", "", ["er", "ſprach"], "a", "vnde " * 40, "ſo, ſo"]


@pytest.fixture(scope="module")
def setup(made, tmp_path_factory):
    sources, bundle = made()
    cache = tmp_path_factory.mktemp("peers")
    return Setup(task="embed", bundle=bundle, sources=tuple(sources), device="cpu", threads=1, cache=cache)


@pytest.mark.filterwarnings("ignore")  # torch's tracer
@pytest.mark.parametrize("peer", PLUGIN.peers, ids=lambda peer: peer.name)
def test_peers_give_the_same_answers(setup, peer, monkeypatch):
    if not all(map(find_spec, peer.needs)):
        pytest.skip(f"needs {peer.needs}")
    monkeypatch.setattr(peers, "GROUP", 100)
    with torch.no_grad():
        system = peer.open(replace(setup, threads=1 + peer.per_core))
        both = list(zip(PLUGIN.reference(setup)(TEXTS), system.run(TEXTS), strict=True))
    if system.details.get("precision", peer.precision or "fp32") == "fp32":
        assert [PLUGIN.check(*each, "fp32").beyond_ties for each in both] == [0] * len(TEXTS)
        assert PLUGIN.error(both) < 1e-5
    else:
        assert 1e-5 < PLUGIN.error(both) < 0.1


def test_the_check_can_fail(reference):
    expected = reference(TEXTS[0])
    for wrong in (expected * 1.02, expected[1:], expected * np.nan):
        assert PLUGIN.check(expected, wrong, "fp32").beyond_ties and PLUGIN.check(expected, wrong, "fp16").beyond_ties


def test_the_grid_runs_on_ours_and_on_torch(setup):
    drawn = PLUGIN.grid_rows(setup, 3, 32, np.random.default_rng(0))
    theirs = peers.tuned_torch(setup).network(*drawn)()
    with tachygraph.load(setup.bundle, precision="fp32") as model:
        np.testing.assert_allclose(model.forward(*drawn)["vectors"], theirs["vectors"], atol=1e-5)
