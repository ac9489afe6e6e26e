"""Build a graph that uses every shared kernel, and batches for it."""

import numpy as np

from tachygraph.snapshot import snapshot
from tachygraph_export import weights
from tachygraph_export.graph import FIRST, KEY_MASK, PICK, POSITIONS, GraphBuilder
from tachygraph_export.layers import EncoderLayer
from tachygraph_kernels.graph import read_graph
from tachygraph_kernels.rows import BATCH, LENGTH, Port, Rows

IDS = Port(dtype="int64")


def encoder(folder, width, heads):
    """Save one layer, with a head on every token, one on picked tokens and one on the first."""
    rng = np.random.default_rng(0)

    def dense(outputs, inputs):
        return rng.normal(0, inputs**-0.5, (outputs, inputs)), rng.normal(0, 0.3, outputs)

    norm = rng.normal(1, 0.2, width), rng.normal(0, 0.2, width)
    square = {name: dense(width, width) for name in ("query", "key", "value", "attention_output")}
    layer = EncoderLayer(
        **square, up=dense(4 * width, width), down=dense(width, 4 * width), attention_norm=norm, output_norm=norm,
        heads=heads, epsilon=1e-5,
    )  # fmt: skip
    graph = GraphBuilder({"input_ids": IDS, "attention_mask": IDS, "picks": Port(axis="picks", dtype="int64")})
    words = graph.op("Gather", rng.normal(size=(50, width)), "input_ids")
    places = graph.op("Gather", rng.normal(size=(512, width)), graph.call(POSITIONS, "input_ids"))
    x = graph.norm(graph.op("Add", words, places), *norm, 1e-5)
    x = layer.apply(graph, x, graph.call(KEY_MASK, "attention_mask", "input_ids"))
    graph.output("tokens", graph.op("Softmax", graph.linear(x, *dense(31, width)), axis=-1), Port(width=31))
    graph.output("picked", graph.linear(graph.call(PICK, x, "picks"), *dense(5, width)), Port(axis="picks", width=5))
    graph.output("first", graph.linear(graph.call(FIRST, x), *dense(1, width)), Port(axis=BATCH, width=1))
    network, signature = graph.finish(512)
    weights.save(network, folder / "model.onnx", folder / "model.weights")
    return folder / "model.onnx", signature


def batch(lengths, seed=0):
    rng, lengths = np.random.default_rng(seed), np.array(lengths)
    picks = [rng.integers(0, length, index % 3 + 1) for index, length in enumerate(lengths)]
    inputs = {"input_ids": rng.integers(0, 50, lengths.sum()), "picks": np.concatenate(picks)}
    return Rows(inputs, {LENGTH: lengths, "picks": np.array([len(each) for each in picks])})


def graph_at(path):
    """Read a graph that may be outside any bundle."""
    return read_graph(path.read_bytes(), lambda name: snapshot(file := path.with_name(name), file.stat().st_size)[0])
