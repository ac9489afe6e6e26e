import unicodedata
from dataclasses import replace

import numpy as np
import pytest
import torch

import tachygraph
from tachygraph_bench.peers import classifiers, graphs
from tachygraph_bench.standins.texts import greek, latin
from tachygraph_bench.tasks import plugin_for

ODD = ["", " \n ", "\u200b", "\u200b ego \u200b dono", "x" * 1200 + " amen", "𐅵 β", "habe<s> </s> a<pad>"]
TEXTS = {
    "entities": [*greek(6, 3), " ".join(greek(12, 4)), unicodedata.normalize("NFD", "πυροῦ\r\nἀρτάβας δύο"), *ODD],
    "sections": [*latin(2, 3), " ".join(latin(2, 4)), unicodedata.normalize("NFD", "Künc von Rôme"), *ODD],
}


def peer_of(task, name):
    (peer,) = (peer for peer in plugin_for(task).peers if peer.name == name)
    for module in peer.needs:
        if module != "openvino":  # the peer imports it with its telemetry off
            pytest.importorskip(module)
    return peer


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("task", "name"),
    [
        *((task, name) for task in TEXTS for name in ("torch", "card")),
        *(("entities", name) for name in ("authors", "optimum", "openvino-fp32")),
        ("sections", "openvino-fp32-streams"),
    ],
)
def test_a_peer_gives_the_references_spans(task, name, setup_of):
    setup, plugin = replace(setup_of(task), threads=1 + name.endswith("streams")), plugin_for(task)
    run = peer_of(task, name).open(setup).run
    expected = list(plugin.reference(setup)(TEXTS[task]))
    for answers in (run(TEXTS[task]), [answer for text in TEXTS[task] for answer in run([text])]):
        checks = np.array([plugin.check(*pair, "fp32") for pair in zip(expected, answers, strict=True)])
        decisions, changed, beyond, _ = checks.sum(0)
        assert decisions > 20
        assert changed <= 2
        assert beyond == 0


@pytest.mark.parametrize("task", TEXTS)
def test_the_runtime_gives_the_references_spans(task, setup_of):
    setup, plugin = setup_of(task), plugin_for(task)
    with tachygraph.load(setup.bundle) as model:
        pairs = zip(plugin.reference(setup)(TEXTS[task]), plugin.predictor(model)(TEXTS[task]), strict=True)
        assert [plugin.check(*pair, model.precision).beyond_ties for pair in pairs] == [0] * len(TEXTS[task])


@pytest.mark.parametrize("task", TEXTS)
def test_the_network_that_is_compiled_is_the_model(task, setup_of, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    model, ids = classifiers.original(setup_of(task)).model, torch.arange(5, 45).view(2, 20)
    torch.testing.assert_close(graphs.compile_network(model)(ids), model(input_ids=ids).logits)


def test_the_floor_has_four_matmuls_a_layer_and_the_head(setup_of):
    shapes = [tuple(weight.shape) for weight in graphs.linear_weights(classifiers.original(setup_of("entities")).model)]
    assert shapes == [(192, 64), (64, 64), (256, 64), (64, 256)] * 2 + [(31, 64)]


@pytest.mark.parametrize("task", TEXTS)
def test_short_texts_have_128_tokens_and_differ(task, setup_of):
    setup, plugin = setup_of(task), plugin_for(task)
    latency_texts = plugin.latency_texts(setup, (greek if task == "entities" else latin)(30, 5))
    assert len(set(latency_texts)) == len(latency_texts) > 10
    assert all(120 <= plugin.count(setup, [text]) + 2 <= 128 for text in latency_texts)
