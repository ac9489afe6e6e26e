import numpy as np
import onnx.reference
import pytest

import tachygraph
from interpreter import Interpreter, assert_compiles, interpreted_model, interpreted_parity
from restore import repositories
from small_encoder import graph_at
from tachygraph.backends import cuda
from tachygraph.bundle import GRAPH, WEIGHTS, Bundle
from tachygraph.errors import BackendError, DocumentError
from tachygraph.parity import compare
from tachygraph_bench.standins import restore
from tachygraph_export import weights
from tachygraph_export.graph import GraphBuilder
from tachygraph_export.pipeline import export
from tachygraph_export.restore.original import random_rows
from tachygraph_export.restore.structure import rotary_tables
from tachygraph_kernels.cuda.executor import CudaExecutor, CudaProgram
from tachygraph_kernels.lowering import lower
from tachygraph_kernels.rows import Port, Rows


def rotation(folder, heads, size):
    """A graph that rotates the second half of a looked-up row, so that the kernel's input is strided."""
    graph = GraphBuilder({"ids": Port(dtype="int64"), "places": Port(dtype="int64")})
    table = np.random.default_rng(0).normal(size=(30, 2 * heads * size))
    _, x = graph.split(graph.op("Gather", table, "ids"), 2)
    rotated = graph.op("RotaryEmbedding", x, *rotary_tables(512, size, 10_000), "places", num_heads=heads)
    graph.output("rotated", rotated, Port(width=heads * size))
    network, signature = graph.finish(512)
    weights.save(network, folder / GRAPH, folder / WEIGHTS)
    return signature


@pytest.mark.parametrize(("heads", "size"), [(8, 96), (3, 10), (5, 64)])
def test_rotary_equals_the_onnx_definition(tmp_path, heads, size):
    signature = rotation(tmp_path, heads, size)
    plan = CudaExecutor(CudaProgram(lower(graph_at(tmp_path / GRAPH), signature), 80), Interpreter(), lanes=1)
    inputs = {"ids": np.arange(11), "places": np.array([0, 1, 2, 511, 300, 7, 7, 0, 45, 46, 128])}
    rows = Rows(inputs, {"length": np.array([4, 7])})
    (padded,) = onnx.reference.ReferenceEvaluator(onnx.load(tmp_path / GRAPH)).run(None, signature.pad(rows))
    expected = signature.unpad(rows, {"rotated": padded})["rotated"]
    np.testing.assert_allclose(plan.run(rows, ("rotated",))["rotated"], expected, atol=5e-3)
    with pytest.raises(DocumentError, match="outside"):
        plan.run(Rows(inputs | {"places": inputs["places"] + 1}, rows.counts), ("rotated",))


def test_the_whole_plan_passes_the_probes(tiny_bundle):
    assert interpreted_parity(tiny_bundle("restore"), slice(2)).passed


def assert_close(result, expected):
    for ours, theirs in zip(result.positions, expected.positions, strict=True):
        assert [p for _, p in ours.candidates] == pytest.approx([p for _, p in theirs.candidates], rel=0.03)
    for ours, theirs in zip(result.lacunae, expected.lacunae, strict=True):
        for a, b in zip(ours.gaps, theirs.gaps, strict=True):
            assert a.lengths == pytest.approx(b.lengths, rel=0.05)
    assert result.date.mean == pytest.approx(expected.date.mean, abs=2)


def test_a_text_through_the_interpreter(tiny_bundle):
    text, options = "ко бра[-][-] [#]", {"max_gap": 2, "beam": 2, "top": 1}
    with (
        interpreted_model(tiny_bundle("restore")) as ours,
        tachygraph.load(tiny_bundle("restore"), device="cpu") as cpu,
    ):
        result, expected = ours(text, **options), cpu(text, **options)
    assert_close(result, expected)
    assert result.text == expected.text


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """The published widths, which decide the kernels, with two layers and few words."""
    folder = tmp_path_factory.mktemp("wide")
    sources = restore.write(folder / "repository", size="full", layers=2, words=500)
    return export(sources, folder / "bundle", trust_remote_code=True, tensorrt=False)


@pytest.mark.parametrize("capability", [80, 89, 90])
def test_the_kernels_compile(wide, capability):
    network = CudaProgram(lower(graph_at(wide.path / GRAPH), wide.manifest.signature), capability)
    # Matmuls and norms of these widths are compiled for the token classifiers.
    own = [step for step in network.all_steps() if getattr(step, "kernel", "").startswith(("rotary", "attention"))]
    assert_compiles(own, capability)


def test_a_traced_graph_is_declined(tmp_path):
    bundle = export([repositories.absolute(tmp_path / "a")], tmp_path / "b", trust_remote_code=True, tensorrt=False)
    with pytest.raises(BackendError, match="not traced graphs"):
        cuda.build(Bundle.open(bundle.path), 90)


@pytest.mark.gpu
@pytest.mark.parametrize("lengths", [[1], [9], [64, 65, 1], [512], [130] * 9, [*range(2, 513, 13)]])
def test_the_network_on_a_gpu(wide, lengths):
    signature, rows = wide.manifest.signature, random_rows(lengths, characters=99, words=500)
    with tachygraph.load(wide.path, backend="cuda") as gpu, tachygraph.load(wide.path, device="cpu") as cpu:
        for names in (tuple(signature.outputs), ("letters",)):
            parity = compare(signature.outputs, [(cpu.forward(rows, names), gpu.forward(rows, names))], "fp16")
            assert parity.passed, parity


@pytest.mark.gpu
def test_letters_on_a_gpu(tiny_bundle):
    path, texts = tiny_bundle("restore"), restore.letters(60)
    with tachygraph.load(path, backend="cuda") as gpu, tachygraph.load(path, device="cpu") as cpu:
        pairs = list(zip(gpu.pipe(texts), cpu.pipe(texts), strict=True))
    for result, expected in pairs:
        assert_close(result, expected)
    same = [
        a.candidates[0].text == b.candidates[0].text
        for x, y in pairs
        for a, b in zip(x.lacunae, y.lacunae, strict=True)
    ]
    assert np.mean(same) > 0.9  # random weights give many near ties
