"""Compare the native graph with the torch model padded to 128."""

import random
from itertools import product

import numpy as np
import onnx
import pytest
import torch

import tachygraph
from tachygraph.backends import fp16
from tachygraph.backends.onnxruntime import cpu_session
from tachygraph.bundle import GRAPH, Bundle
from tachygraph.tasks.linebreaks.task import EXACT_LOGITS, LOGITS, MAX_LENGTH, encode
from tachygraph_export.linebreaks import original

CLOSE = 2e-5  # far inside the parity limit, which a slightly wrong padding would pass
CLOSE_IN_INT16 = 2e-3  # a quarter of what FP16 is allowed in test_cuda.py


@pytest.fixture(scope="module")
def pairs():
    chance = random.Random(0)
    letters = "abcdeilmnopqrstuv  ,.ſẽꝑ𝔡\0\ue000↵\U0010ffff"
    return [tuple("".join(chance.choices(letters, k=k)) for k in sizes) for sizes in product(range(41), repeat=2)]


@pytest.fixture(scope="module")
def expected(reference, pairs):
    return torch.cat([reference.logits(pairs[at : at + 16]) for at in range(0, len(pairs), 16)]).numpy()


def logits(model, pairs):
    return model.forward(encode(pairs), (LOGITS,))[LOGITS][:, 0]


def test_every_pair_of_lengths_alone(model, pairs, expected):
    np.testing.assert_allclose([logits(model, [pair])[0] for pair in pairs], expected, rtol=0, atol=CLOSE)


def test_every_pair_of_lengths_in_a_batch(model, pairs, expected):
    np.testing.assert_allclose(logits(model, pairs), expected, rtol=0, atol=CLOSE)


def test_every_pair_of_lengths_on_the_cpu_backend(bundle, pairs, expected):
    with tachygraph.load(bundle, backend="cpu") as model:
        together = logits(model, pairs)
        assert together[::7].tolist() == [logits(model, [pair])[0] for pair in pairs[::7]]
    np.testing.assert_allclose(together, expected, rtol=0, atol=CLOSE_IN_INT16)


def test_the_comparison_would_notice_too_little_padding(reference, pairs, expected):
    rows = encode([pairs[10]])
    feed = {name: values[:, : rows.lengths[0] - 4] for name, values in original.pad(rows).items()}
    assert abs(reference.model(**feed).item() - expected[10]) > 10 * CLOSE


@pytest.mark.parametrize("length", [MAX_LENGTH, 93, 94, 95, 128])
def test_further_padding_changes_nothing(bundle, pairs, expected, length):
    feed = {name: values.numpy() for name, values in original.pad(encode(pairs[::60]), length).items()}
    for output in cpu_session(bundle / GRAPH, 1).run([LOGITS, EXACT_LOGITS], feed):
        np.testing.assert_allclose(output[:, 0], expected[::60], rtol=0, atol=CLOSE)


def test_the_graph_survives_fp16(bundle, pairs, expected):
    feed = {name: values.numpy() for name, values in original.pad(encode(pairs[::60]), MAX_LENGTH).items()}
    (output,) = cpu_session(fp16.serialize(Bundle.open(bundle)), 1).run([LOGITS], feed)
    np.testing.assert_allclose(output[:, 0], expected[::60], rtol=0, atol=1e-2)


def test_the_graph_is_valid_down_to_one_position(bundle):
    """TensorRT's shape profiles start there."""
    onnx.checker.check_model(bundle / GRAPH)
    session = cpu_session(bundle / GRAPH, 1)
    for length in range(1, 10):
        (output,) = session.run([LOGITS], dict.fromkeys(original.INPUTS, np.ones((2, length), np.int64)))
        assert output.shape == (2, 1) and np.isfinite(output).all()


def test_rows_keep_only_the_padding_that_is_read():
    rows = encode([("a" * size, "") for size in range(41)] + [("a" * 99, "b" * 99)])
    assert rows.lengths[[0, 3, 4, 7, 8, -1]].tolist() == [12, 12, 16, 16, 20, MAX_LENGTH]
    assert rows.inputs["input_ids"][:12].tolist() == [0xE000, ord("↵"), 0xE001] + [0] * 9
    assert rows.inputs["attention_mask"][:12].tolist() == [1] * 3 + [0] * 9
