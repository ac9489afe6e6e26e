"""Build the native graph of a BERT, RoBERTa or XLM-R token classifier."""

from collections.abc import Sequence
from typing import Any

from tachygraph_export.conversion import arrays
from tachygraph_export.graph import KEY_MASK, POSITIONS, GraphBuilder, Network
from tachygraph_export.layers import EncoderLayer, pair
from tachygraph_kernels.rows import MASK, Signature

_CLASSES = {f"{name}ForTokenClassification" for name in ("Bert", "Roberta", "XLMRoberta", "Camembert")}


def _first_position(model: Any) -> int:
    """Return the first position id. RoBERTa and its relatives count positions from the padding id plus one."""
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return 0 if padding is None else padding + 1


def positions(model: Any) -> int | None:
    """Return how many tokens `model` takes, or None if its configuration does not say."""
    count = getattr(model.config, "max_position_embeddings", None) or 0
    return count - _first_position(model) if count > 0 else None


def fits(model: Any, special_ids: Sequence[int]) -> bool:
    """Return whether the native graph computes the same as `model`, whose rows are wrapped in `special_ids`."""
    config = model.config
    return (
        type(model).__name__ in _CLASSES
        and type(model).__module__.startswith("transformers.models.")
        and config.hidden_act == "gelu"
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not config.is_decoder
        # RoBERTa gives no position to a token that has the padding id.
        and _first_position(model) - 1 not in special_ids
    )


def build(model: Any, signature: Signature) -> Network:
    config, state = model.config, arrays(model.base_model.state_dict())
    first = _first_position(model)
    position_table = state["embeddings.position_embeddings.weight"][first : first + signature.max_length]
    position_table = position_table + state["embeddings.token_type_embeddings.weight"][0]

    graph = GraphBuilder(signature.inputs)
    words = graph.op("Gather", state["embeddings.word_embeddings.weight"], "input_ids")
    x = graph.op("Add", words, graph.op("Gather", position_table, graph.call(POSITIONS, "input_ids")))
    x = graph.norm(x, *pair(state, "embeddings.LayerNorm"), config.layer_norm_eps)
    mask = graph.call(KEY_MASK, MASK, "input_ids")
    for index in range(config.num_hidden_layers):
        prefix = f"encoder.layer.{index}"
        layer = EncoderLayer.from_bert(state, prefix, heads=config.num_attention_heads, epsilon=config.layer_norm_eps)
        x = layer.apply(graph, x, mask)
    head = arrays(model.classifier.state_dict())
    logits = graph.linear(x, head["weight"], head["bias"])
    graph.output("logits", logits, signature.outputs["logits"])
    graph.output("probabilities", graph.op("Softmax", logits, axis=-1), signature.outputs["probabilities"])
    return graph.finish(signature.max_length)[0]
