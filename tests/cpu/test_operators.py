"""Check the cpu target's numbers on small graphs of awkward sizes."""

import numpy as np
import onnxruntime
import pytest

from cpu_programs import executor_of, linear, wide_batch
from small_encoder import batch, encoder, graph_at
from tachygraph import DocumentError
from tachygraph_kernels.lowering import lower


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("width", "heads", "lengths"),
    [(64, 2, [1]), (21, 3, [2] * 20), (100, 4, [33, 5, 17]), (288, 3, [129, 64, 1, 65]), (301, 1, [512, 3])],
    ids=["one token", "heads of 7", "heads of 25", "heads of 96", "an odd width"],
)
def test_an_encoder_equals_onnx_runtime(tmp_path, width, heads, lengths):
    (path, signature), rows = encoder(tmp_path, width, heads), batch(lengths)
    names = tuple(signature.outputs)
    outputs = onnxruntime.InferenceSession(path).run(names, signature.pad(rows))
    expected = signature.unpad(rows, dict(zip(names, outputs, strict=True)))
    found = executor_of(lower(graph_at(path), signature)).run(rows, names)
    assert distance(found["tokens"], expected["tokens"]) < 1e-3
    for name, actual in found.items():
        np.testing.assert_allclose(actual, expected[name], atol=2e-3, strict=True)


def test_an_id_outside_the_table_is_refused(tmp_path):
    (path, signature), rows = encoder(tmp_path, 32, 1), batch([4])
    rows.inputs["input_ids"][2] = 50
    with pytest.raises(DocumentError, match="outside"):
        executor_of(lower(graph_at(path), signature)).run(rows, ("tokens",))


@pytest.mark.parametrize("depth", [1, 31, 256, 1000, 8192])
@pytest.mark.parametrize("rows", [5, 130])
def test_no_input_overflows(depth, rows):
    """Every row is a column of the weight or its negative, which is the worst case of Cauchy-Schwarz."""
    rng = np.random.default_rng(depth)
    weight = rng.normal(size=(depth, rows))
    weight[:, 0], weight[:, 1], weight[1:, 2] = 1, rng.choice([-1, 1], depth), 0
    weight[:, 3] = np.where(np.arange(depth) < 32, 1000, weight[:, 3])  # The rotation gathers this into one value.
    x = weight.T * rng.choice([-1, 1], (rows, 1))
    error = np.abs(linear(x, weight) - x @ weight)
    assert (error < 1e-3 * np.linalg.norm(x, axis=1)[:, None] * np.linalg.norm(weight, axis=0)).all()


@pytest.mark.parametrize("size", [1e-12, 1, 1e12])
def test_an_outlying_channel_costs_little_at_any_magnitude(size):
    x, weight = wide_batch()
    x[:, 7] *= 100
    weight[7] /= 100
    assert distance(linear(size * x, weight), size * x @ weight) < 1e-3


@pytest.mark.parametrize("fault", [np.nan, np.inf, 1e30])
def test_a_fault_stays_in_its_row_and_is_never_a_number(fault):
    x, weight = wide_batch()
    x[1] = 0
    clean = linear(x, weight, gelu=True)
    x[3, 5] = fault
    found = linear(x, weight, gelu=True)
    assert not np.isfinite(found[3]).any() and not found[1].any()
    np.testing.assert_array_equal(np.delete(found, 3, 0), np.delete(clean, 3, 0))


@pytest.mark.parametrize("part", [0, 1, 2], ids=["query", "key", "value"])
def test_attention_keeps_a_fault(tmp_path, part):
    path, signature = encoder(tmp_path, 64, 1)
    graph = graph_at(path)
    (name,) = (name for name, values in graph.weights.items() if values.shape == (3 * 64,))
    graph.weights[name] = np.where(np.arange(3 * 64) == 64 * part + 2, np.inf, graph.weights[name])
    assert not np.isfinite(executor_of(lower(graph, signature)).run(batch([20]), ("tokens",))["tokens"]).any()


def test_gelu_is_the_exact_form():
    torch = pytest.importorskip("torch")
    bias = np.append(np.linspace(-12, 12, 2000), [-60000, 60000]).astype(np.float32)
    found = linear(np.zeros((1, 4)), np.zeros((4, len(bias))), bias=bias, gelu=True)[0]
    np.testing.assert_allclose(found, torch.nn.functional.gelu(torch.from_numpy(bias).double()), atol=2e-6)


def test_a_large_block_gives_the_bits_of_its_rows_alone():
    """On AVX2 the block takes Strassen's method, and a row alone does not."""
    x, weight = wide_batch()
    np.testing.assert_array_equal(linear(x, weight), np.concatenate([linear(row[None], weight) for row in x]))


def test_an_input_that_is_too_short_is_refused(tmp_path):
    (path, signature), rows = encoder(tmp_path, 32, 1), batch([4])
    rows.counts["length"][0] = 400
    with pytest.raises(DocumentError, match="fewer items"):
        executor_of(lower(graph_at(path), signature)).run(rows, ("tokens",))
