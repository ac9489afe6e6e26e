"""The `cuda` backend: in Triton's interpreter, compiled for three GPUs, and on a GPU where there is one."""

import random

import numpy as np
import pytest

import tachygraph
from interpreter import assert_compiles, interpreted_model, interpreted_parity
from small_encoder import graph_at
from tachygraph.bundle import GRAPH, Bundle
from tachygraph.errors import DocumentError
from tachygraph.parity import compare
from tachygraph.tasks.linebreaks.task import LOGITS, encode
from tachygraph_bench.references.linebreaks import LinebreaksReference
from tachygraph_bench.standins import write_checkpoint
from tachygraph_export.pipeline import export
from tachygraph_kernels.cuda import tuning
from tachygraph_kernels.cuda.executor import CudaProgram
from tachygraph_kernels.cuda.steps import Gemm, Launch
from tachygraph_kernels.lowering import lower
from tachygraph_kernels.rows import LENGTH, Rows

# The stand-in's logits lie within about 0.5 of -6.4, so the relative limit alone would let a wrong index through.
CLOSE = 8e-3


def random_pairs(sizes):
    chance = random.Random(0)
    return [tuple("".join(chance.choices("aeioustrnm ,ſẽ𝔡", k=k)) for k in pair) for pair in sizes]


def logits(model, pairs):
    return model.forward(encode(pairs), (LOGITS,))[LOGITS][:, 0]


def test_interpreted_probe(bundle):
    assert interpreted_parity(bundle, slice(1)).decisions == 2


@pytest.mark.parametrize("short", [tuning.FEW_ROWS, 0], ids=["short", "cublas"])
def test_interpreted_batch(bundle, reference, monkeypatch, short):
    """Every remainder modulo 4, the longest row, and rows that fill the bucket to its last position."""
    monkeypatch.setattr(tuning, "FEW_ROWS", short)
    sizes = [(0, 0), (1, 0), (1, 1), (2, 1), (2, 2)] if short else [(40, 40), (0, 1), (1, 1), (0, 3)]
    pairs, model = random_pairs(sizes), interpreted_model(bundle)
    np.testing.assert_allclose(logits(model, pairs), reference.logits(pairs), rtol=0, atol=CLOSE)
    assert encode(pairs).lengths.sum() == (64 if short else 128)


@pytest.mark.parametrize(("length", "message"), [(13, "multiple of 4"), (132, "outside")])
def test_rows_that_kernels_would_misread_are_refused(bundle, length, message):
    rows = Rows({"input_ids": np.ones(length, np.int64)}, {LENGTH: np.array([length])})
    with pytest.raises(DocumentError, match=message):
        interpreted_model(bundle).forward(rows, (LOGITS,))


@pytest.mark.parametrize("capability", [80, 89, 90])
def test_kernels_compile(bundle, capability):
    network = CudaProgram(lower(graph_at(bundle / GRAPH), Bundle.open(bundle).manifest.signature), capability)
    steps = list(network.all_steps())
    assert any(isinstance(step, Gemm) for step in steps)
    own = [step for step in steps if isinstance(step, Launch) and step.kernel.startswith(("characters.", "pooling."))]
    assert len({step.kernel for step in own}) == 5
    assert_compiles(own, capability)


@pytest.mark.gpu
def test_every_pair_of_lengths_on_a_gpu(bundle, reference):
    pairs = random_pairs((before, after) for before in range(41) for after in range(41))
    expected = reference.logits(pairs).numpy()
    with tachygraph.load(bundle, backend="cuda") as model:
        np.testing.assert_allclose(logits(model, pairs), expected, rtol=0, atol=CLOSE)
        np.testing.assert_allclose([logits(model, [pair])[0] for pair in pairs], expected, rtol=0, atol=CLOSE)


@pytest.mark.gpu
def test_full_size_on_a_gpu(tmp_path):
    (source,) = write_checkpoint("linebreaks", tmp_path / "checkpoint", size="full")
    bundle = export([source], tmp_path / "bundle", tensorrt=False)
    chance = random.Random(1)
    pairs = random_pairs([(chance.randint(0, 90), chance.randint(0, 90)) for _ in range(2000)])
    expected = LinebreaksReference(source).logits(pairs[::20]).numpy()
    with tachygraph.load(bundle.path, backend="cuda") as model:
        together, alone = logits(model, pairs)[::20], np.array([logits(model, [pair])[0] for pair in pairs[::20]])
    for found in (together, alone):
        both = {LOGITS: expected[:, None]}, {LOGITS: found[:, None]}
        parity = compare(bundle.manifest.signature.outputs, [both], "fp16")
        assert parity.passed and parity.max_error < 3 * CLOSE, parity
