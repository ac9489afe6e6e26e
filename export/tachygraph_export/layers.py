"""Build the post-norm transformer layer that four of the five networks are made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from tachygraph_export.graph import GraphBuilder
from tachygraph_kernels.rows import Array

Pair = tuple[Array, Array]
"""A pair is a weight and its bias."""


def pair(state: Mapping[str, Array], prefix: str) -> Pair:
    return state[f"{prefix}.weight"], state[f"{prefix}.bias"]


def stack(*pairs: Pair) -> Pair:
    """Concatenate several projections of one input, so that one matmul computes them all."""
    weights, biases = zip(*pairs, strict=True)
    return np.concatenate(weights), np.concatenate(biases)


@dataclass(frozen=True, kw_only=True)
class EncoderLayer:
    query: Pair
    key: Pair
    value: Pair
    attention_output: Pair
    attention_norm: Pair
    up: Pair
    down: Pair
    output_norm: Pair
    heads: int
    epsilon: float

    @classmethod
    def from_bert(cls, state: Mapping[str, Array], prefix: str, *, heads: int, epsilon: float) -> "EncoderLayer":
        names = {
            "query": "attention.self.query",
            "key": "attention.self.key",
            "value": "attention.self.value",
            "attention_output": "attention.output.dense",
            "attention_norm": "attention.output.LayerNorm",
            "up": "intermediate.dense",
            "down": "output.dense",
            "output_norm": "output.LayerNorm",
        }
        return cls(**{k: pair(state, f"{prefix}.{name}") for k, name in names.items()}, heads=heads, epsilon=epsilon)

    def apply(self, graph: GraphBuilder, x: str, mask: str, rotate: Callable[[str], str] = lambda x: x) -> str:
        """Add the whole layer to `graph`. `rotate` applies position embeddings to the queries and keys."""
        query, key, value = graph.split(graph.linear(x, *stack(self.query, self.key, self.value)), 3)
        return self.finish(graph, x, graph.attention(rotate(query), rotate(key), value, mask, self.heads))

    def finish(self, graph: GraphBuilder, x: str, attended: str) -> str:
        """Add the part of the layer that follows attention. `attended` is attention's result for the rows of `x`."""
        x = graph.op("Add", graph.linear(attended, *self.attention_output), x)
        x = graph.norm(x, *self.attention_norm, self.epsilon)
        hidden = graph.op("Gelu", graph.linear(x, *self.up))
        return graph.norm(graph.op("Add", graph.linear(hidden, *self.down), x), *self.output_norm, self.epsilon)
