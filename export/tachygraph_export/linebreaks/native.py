"""Build CANINE's native graph, which computes only what the first position needs. Every rewrite is exact."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from transformers.models.canine.modeling_canine import _PRIMES

from tachygraph.tasks.linebreaks.task import EXACT_LOGITS, LOGITS, MAX_LENGTH, RATE
from tachygraph_export.graph import FIRST, KEY_MASK, GraphBuilder, Network
from tachygraph_export.layers import EncoderLayer, Pair, pair
from tachygraph_export.linebreaks import functions
from tachygraph_export.linebreaks.original import HEAD_WIDTH, INPUTS, PADDED
from tachygraph_kernels.rows import BATCH, MASK, Array, Port, Signature

State = Mapping[str, Array]


def build(state: State, config: Any, *, threshold: float) -> tuple[Network, Signature]:
    """Build the graph from a checkpoint's `state` and `config`. `threshold` is the decision threshold as a logit."""
    graph, epsilon = GraphBuilder(INPUTS), config.layer_norm_eps
    layer = partial(EncoderLayer.from_bert, state, heads=config.num_attention_heads, epsilon=epsilon)
    x = _first_layer(graph, state, layer("canine.initial_char_encoder.layer.0"), config.num_hash_functions)

    # A convolution whose stride equals its kernel size is a matmul.
    kernel, bias = pair(state, "canine.chars_to_molecules.conv")
    groups = graph.linear(graph.call(functions.GROUPS, x), kernel.transpose(0, 2, 1).reshape(len(kernel), -1), bias)
    molecules = graph.call(functions.MOLECULES, x, graph.op("Gelu", groups))
    molecules = graph.norm(molecules, *pair(state, "canine.chars_to_molecules.LayerNorm"), epsilon)
    mask = graph.call(KEY_MASK, graph.call(functions.GROUP_MASK, MASK), molecules)
    for index in range(config.num_hidden_layers):
        molecules = layer(f"canine.encoder.layer.{index}").apply(graph, molecules, mask)

    convolution, norm = pair(state, "canine.projection.conv"), pair(state, "canine.projection.LayerNorm")
    x = _upsample(graph, x, molecules, convolution, norm)
    first = _last_layer(graph, x, layer("canine.final_char_encoder.layer.0"))
    logits = graph.linear(first, *pair(state, "classifier"))
    graph.output(LOGITS, logits, Port(axis=BATCH, width=1, threshold=threshold))
    graph.output(EXACT_LOGITS, logits, Port(axis=BATCH, width=1))
    return graph.finish(MAX_LENGTH)


def _first_layer(graph: GraphBuilder, state: State, layer: EncoderLayer, hashes: int) -> str:
    """Add the first layer, whose input and query, key and value projections are all looked up in tables.

    The input is the LayerNorm of character + position. Centring and projecting are linear, so they are applied to each
    table beforehand. Only the norm's scale depends on both, and it has a table of its own.
    """
    prefix = "canine.char_embeddings"
    shards = [state[f"{prefix}.HashBucketCodepointEmbedder_{index}.weight"] for index in range(hashes)]
    ids = np.arange(len(shards[0]))
    table = np.hstack([shard[(ids + 1) * prime % len(ids)] for shard, prime in zip(shards, _PRIMES, strict=False)])
    position_table = state[f"{prefix}.char_position_embeddings.weight"][:PADDED]
    position_table = position_table + state[f"{prefix}.token_type_embeddings.weight"][0]
    table, position_table = (each - each.mean(1, keepdims=True, dtype=np.float64) for each in (table, position_table))
    squares = (table**2).sum(1)[:, None] + 2 * table @ position_table.T + (position_table**2).sum(1)
    scales = (squares / table.shape[1] + layer.epsilon) ** -0.5

    unit = np.median(scales)  # This keeps all three tables near 1, where FP16 is precise.
    gain, shift = pair(state, f"{prefix}.LayerNorm")
    table, position_table = ((each * (unit * gain)).astype(np.float32) for each in (table, position_table))
    shared = graph.weight(scales.reshape(-1, 1) / unit)
    characters = partial(graph.call, functions.CHARACTERS, "input_ids")
    x = characters(table, position_table, shared, shift)
    query, key, value = (
        characters(table @ weight.T, position_table @ weight.T, shared, weight @ shift + bias)
        for weight, bias in (layer.query, layer.key, layer.value)
    )
    return layer.finish(graph, x, graph.attention(query, key, value, graph.call(KEY_MASK, MASK, x), layer.heads))


def _upsample(graph: GraphBuilder, x: str, molecules: str, convolution: Pair, norm: Pair) -> str:
    """Add the four-tap convolution over each character and its molecule, in 13 square matmuls a group instead of 32.

    Two outputs of a two-tap filter take three multiplications (Karatsuba), so four outputs of a four-tap filter take
    nine. The transforms are only sums and differences, which are accurate in FP16. A molecule is the same for four
    characters, so it drops out of five of the nine matmuls.
    """
    inputs = np.array([[1.0, -1, 0], [0, 1, 0], [0, -1, 1]])
    taps = np.array([[1.0, 0], [1, 1], [0, 1]])
    from_characters = np.kron(inputs, inputs) @ np.eye(7)[[0, 1, 2, 2, 3, 4, 4, 5, 6]]
    from_molecules = from_characters @ np.eye(3)[[0, 1, 1, 1, 1, 2, 2]]
    to_characters = np.kron(taps, taps).T

    kernel, bias = convolution
    width = len(kernel)
    matrix, weights = [], []
    for own, shared, mixture in zip(from_characters, from_molecules, np.kron(taps, taps), strict=True):
        matrix += [np.pad(own, (0, 3)), np.pad(shared, (7, 0))] if shared.any() else [np.pad(own, (0, 3))]
        weights.append(kernel[:, : 2 * width if shared.any() else width] @ mixture)
    tiles = graph.call(functions.TILES, x, molecules, np.array(matrix))
    pieces = graph.node("Split", tiles, np.array([each.shape[1] for each in weights]), results=len(weights), axis=-1)
    matmuls = [
        # The bias goes on the one matmul that contributes to all four outputs.
        graph.linear(piece, weight, bias if reach == RATE else None)
        for piece, weight, reach in zip(pieces, weights, to_characters.sum(0), strict=True)
    ]
    return graph.call(functions.UNTILE, x, to_characters, *norm, *matmuls)


def _last_layer(graph: GraphBuilder, x: str, layer: EncoderLayer) -> str:
    """Add the last layer, for the first position only.

    The key projection is applied to the query, and the value projection to the attention's result. The key bias shifts
    all of a query's scores alike, so it drops out. The attention weights sum to 1, so the value bias passes through.
    """
    keys, values = (weight.reshape(layer.heads, HEAD_WIDTH, -1) for weight, _ in (layer.key, layer.value))
    first = graph.call(FIRST, x)
    queries = graph.call(functions.PER_HEAD, graph.linear(first, *layer.query), keys / HEAD_WIDTH**0.5)
    attended = graph.call(functions.PER_HEAD, graph.call(functions.POOL, queries, x, MASK), values.transpose(0, 2, 1))
    weight, bias = layer.attention_output
    return replace(layer, attention_output=(weight, weight @ layer.value[1] + bias)).finish(graph, first, attended)
