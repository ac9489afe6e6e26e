import json
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from tachygraph.tasks.linebreaks.task import encode
from tachygraph_bench.peers.linebreaks import stock
from tachygraph_bench.plugin import Setup
from tachygraph_bench.tasks.linebreaks import PLUGIN
from tachygraph_export.linebreaks import original

TEXTS = [["quaeritur an liceat ven", "dere rem carius quam valeat, propter dilationem solu-", "tionis", ""], ["a", "b"]]
FP32_PEERS = [
    peer for peer in PLUGIN.peers if peer.precision == "fp32" or not (peer.precision or "openvino" in peer.needs)
]


@pytest.fixture(scope="module")
def setup(bundle, checkpoint, tmp_path_factory):
    cache = tmp_path_factory.mktemp("peers")
    return Setup(task="linebreaks", bundle=bundle, sources=(checkpoint,), device="cpu", threads=1, cache=cache)


@pytest.fixture(scope="module")
def expected(setup):
    return list(PLUGIN.reference(setup)(TEXTS))


@pytest.mark.filterwarnings("ignore")  # torch's tracer
@pytest.mark.parametrize("peer", FP32_PEERS, ids=lambda peer: peer.name)
def test_peers_give_the_same_answers(setup, expected, peer):
    if not all(map(find_spec, peer.needs)):
        pytest.skip(f"needs {peer.needs}")
    with torch.no_grad():
        answers = list(peer.open(setup).run(TEXTS))
    checks = [PLUGIN.check(*both, "fp32")[:3] for both in zip(expected, answers, strict=True)]
    assert checks == [(3, 0, 0), (1, 0, 0)]


def test_the_torch_peer_runs_in_fp16(setup, reference):
    pairs = [("quod est con", "tra legem")]
    with torch.no_grad():
        found = stock(setup).half()(**original.pad(encode(pairs)))
    assert found.dtype == torch.float16
    assert found.item() == pytest.approx(reference.logits(pairs).item(), abs=0.02)


def test_the_check_can_fail(expected):
    (found,) = expected[1].breaks
    assert PLUGIN.check(expected[1], [found._replace(probability=found.probability * 1.01)], "fp32").beyond_ties
    assert PLUGIN.check(expected[1], [found._replace(nonbreaking=not found.nonbreaking)], "fp32").beyond_ties
    assert PLUGIN.check(expected[1], [], "fp32").beyond_ties


def test_reading_keeps_streams_apart_and_every_boundary(setup, tmp_path):
    rows = [
        {"id": f"l{index}", "doc_id": "d", "ancestor_id": "pn"[index % 2], "source_sic": str(index)}
        for index in range(80)
    ]
    (tmp_path / "lines.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pairs = PLUGIN.latency_texts(setup, PLUGIN.read(tmp_path / "lines.jsonl"))
    assert sorted((int(a), int(b)) for a, b in pairs) == [(index, index + 2) for index in range(78)]
    (tmp_path / "lines.txt").write_text("a\nb \n\nc\n\nd\ne\n")
    assert PLUGIN.read(tmp_path / "lines.txt") == [["a", "b"], ["d", "e"]]


def test_the_grid_has_only_lengths_that_the_task_sends(setup):
    rng = np.random.default_rng(0)
    for length in (12, 32, 92):
        assert PLUGIN.grid_rows(setup, 3, length, rng)[0].lengths.tolist() == [length] * 3
    assert [PLUGIN.grid_rows(setup, 3, length, rng) for length in (8, 30, 128)] == [None] * 3
