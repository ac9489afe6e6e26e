"""Find the model's weights by running it once, from the order and shapes of the modules that it calls.

The modules' names play no part. What is found is a guess until the graph built from it has reproduced the model.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tachygraph.tasks.restore.queries import DATE, GAPS, LETTERS, REGION
from tachygraph_export.layers import EncoderLayer, Pair
from tachygraph_export.restore.original import OriginalModel
from tachygraph_kernels.rows import Array, Rows


class UnknownArchitectureError(Exception):
    """The model does not have the architecture of the native graph. The message says where it differs."""


@dataclass(frozen=True, kw_only=True)
class Structure:
    characters: Array
    """The character embeddings are already projected, and include the projection's bias."""
    words: Array
    word_projection: Array
    norm: tuple[Array, Array, float]
    layers: list[EncoderLayer]
    theta: float
    letters_dense: Pair
    letters_norm: tuple[Array, Array, float]
    letters: Pair
    heads: dict[str, tuple[Pair, Pair]]


class _Call(NamedTuple):
    module: Any
    given: Tensor
    result: Tensor


def rotary_tables(positions: int, head_size: int, theta: float) -> tuple[Array, Array]:
    """Return the rotary cosines and sines, each [positions, head_size / 2].

    The angles are computed in FP32, as models usually compute them, so that distant positions have the same rounding
    error.
    """
    angles = torch.arange(positions)[:, None] * (1 / theta ** (torch.arange(0, head_size, 2) / head_size))
    return angles.cos().numpy(), angles.sin().numpy()


def discover(original: OriginalModel, row: Rows) -> Structure:
    """Run `original` on `row`, and return its weights. Raise UnknownArchitectureError if they don't fit."""
    ids, words, mask, _ = map(torch.from_numpy, original.signature.pad(row).values())
    calls, outputs = _record_calls(original, ids, words, mask)
    heads = {name: _take_head(calls, outputs[name], name) for name in (GAPS, DATE, REGION)}
    tables = [_take(calls, nn.Embedding, "the embeddings") for _ in range(2)]
    characters, vocabulary = tables if torch.equal(tables[0].given, ids) else tables[::-1]
    projection = _take(calls, nn.Linear, "the embeddings' projection")
    weight, bias = _pair(projection)
    size, word_size = characters.result.shape[-1], vocabulary.result.shape[-1]
    if weight.shape[1] != size + word_size:
        raise UnknownArchitectureError("its embeddings are not concatenated")
    if not torch.equal(projection.given[..., :size], characters.result):
        weight = np.roll(weight, -word_size, 1)
    norm = _norm(_take(calls, nn.LayerNorm, "the embeddings' norm"))

    decoder = calls.pop() if calls and torch.equal(calls[-1].result, outputs[LETTERS]) else None
    body, tail = calls[:-2], calls[-2:]
    dense, last_norm = (_take(tail, kind, "the letters' head") for kind in (nn.Linear, nn.LayerNorm))
    layers, theta = _layers(body, original.model.config)
    table = _array(characters.module.weight)
    return Structure(
        characters=table @ weight[:, :size].T + bias,
        words=_array(vocabulary.module.weight),
        word_projection=weight[:, size:],
        norm=norm,
        layers=layers,
        theta=theta,
        letters_dense=_pair(dense),
        letters_norm=_norm(last_norm),
        letters=_pair(decoder) if decoder else _tied(_array(last_norm.result[0]), table, _array(outputs[LETTERS][0])),
        heads=heads,
    )


def _record_calls(original: OriginalModel, *inputs: Tensor) -> tuple[list[_Call], dict[str, Tensor]]:
    calls: list[_Call] = []

    def record(module: Any, given: tuple[Tensor, ...], result: Tensor) -> None:
        if given:
            calls.append(_Call(module, given[0].clone(), result.clone()))

    watched = [each for each in original.modules() if isinstance(each, nn.Embedding | nn.Linear | nn.LayerNorm)]
    hooks = [module.register_forward_hook(record) for module in watched]
    try:
        return calls, original.heads(*inputs)
    finally:
        for hook in hooks:
            hook.remove()


def _take(calls: list[_Call], kind: type, place: str) -> _Call:
    if not calls or not isinstance(calls[0].module, kind):
        raise UnknownArchitectureError(f"{place} is made differently: no {kind.__name__} is called where one belongs")
    return calls.pop(0)


def _take_head(calls: list[_Call], output: Tensor, name: str) -> tuple[Pair, Pair]:
    for index, call in enumerate(calls[1:]):
        if torch.equal(call.result, output):
            own, calls[index : index + 2] = calls[index : index + 2], []
            first, second = (_pair(_take(own, nn.Linear, f"the head for the {name}")) for _ in range(2))
            return first, second
    raise UnknownArchitectureError(f"the head for the {name} does not end in a Linear")


def _array(tensor: Tensor) -> Array:
    return tensor.detach().numpy()


def _pair(call: _Call) -> Pair:
    weight, bias = call.module.weight, call.module.bias
    if weight is None:
        raise UnknownArchitectureError("a LayerNorm has no weights")
    return _array(weight), np.zeros(len(weight), np.float32) if bias is None else _array(bias)


def _norm(call: _Call) -> tuple[Array, Array, float]:
    return *_pair(call), call.module.eps


def _tied(hidden: Array, table: Array, logits: Array) -> Pair:
    """Return the weight and bias of a head that is tied to `table`. Its scale and bias are fitted to `logits`."""
    if (len(table), table.shape[1]) != (logits.shape[1], hidden.shape[1]):
        raise UnknownArchitectureError("the letters' head is not tied to the characters")
    raw = hidden.astype(np.float64) @ table.T
    centred = raw - raw.mean(0)
    scale = (centred * logits).sum() / (centred**2).sum()
    return scale * table, (logits - scale * raw).mean(0)


def _layers(calls: list[_Call], config: Any) -> tuple[list[EncoderLayer], float]:
    layers, samples = list[EncoderLayer](), []
    while calls:
        place = f"layer {len(layers)}"
        projections = [_take(calls, nn.Linear, place)]
        if projections[0].result.shape[-1] != 3 * projections[0].given.shape[-1]:
            projections += [_take(calls, nn.Linear, place) for _ in range(2)]
        kinds = nn.Linear, nn.LayerNorm, nn.Linear, nn.Linear, nn.LayerNorm
        rest = [_take(calls, kind, place) for kind in kinds]
        if any(call.result.shape[-1] * len(projections) != 3 * rest[0].given.shape[-1] for call in projections):
            raise UnknownArchitectureError("its queries, keys and values differ in width")
        # The tanh form is close enough to pass a few probes, and to fail on other text.
        if not torch.allclose(nn.functional.gelu(rest[2].result), rest[3].given, atol=1e-5):
            raise UnknownArchitectureError("its activation is not the exact GELU")
        weights, biases = (np.split(np.concatenate(side), 3) for side in zip(*map(_pair, projections), strict=True))
        pairs = [*zip(weights, biases, strict=True), *map(_pair, rest)]
        names = "query", "key", "value", "attention_output", "attention_norm", "up", "down", "output_norm"
        layers.append(EncoderLayer(**dict(zip(names, pairs, strict=True)), heads=1, epsilon=rest[-1].module.eps))
        samples.append((torch.cat([call.result[0] for call in projections], -1), rest[0].given[0]))
    if not layers:
        raise UnknownArchitectureError("it has no layers")
    order, heads, theta, columns = _attention(*samples[0], config)
    for index, layer in enumerate(layers):
        query, key, value = ((layer.query, layer.key, layer.value)[each] for each in order)
        query, key = ((weight[columns], bias[columns]) for weight, bias in (query, key))
        layers[index] = replace(layer, query=query, key=key, value=value, heads=heads)
    return layers, theta


def _attention(projected: Tensor, attended: Tensor, config: Any) -> tuple[tuple[int, ...], int, float, Array]:
    """Search for the attention layout that turns `projected` into `attended`.

    Return the order of the three projections, the number of heads, the rotary theta, and the permutation of columns
    that makes the rotation a half-split one.
    """
    length, width = attended.shape
    stated = getattr(config, "num_attention_heads", None)
    counts = sorted((count for count in range(1, 65) if width % (2 * count) == 0), key=lambda count: count != stated)
    for heads, theta, order, interleaved in product(counts, _thetas(config.to_dict()), permutations(range(3)), (0, 1)):
        columns = np.arange(width).reshape(heads, -1, 2).swapaxes(1, 2).ravel() if interleaved else np.arange(width)
        cos, sin = map(torch.from_numpy, rotary_tables(length, width // heads, theta))
        query, key, value = (projected.chunk(3, -1)[each] for each in order)
        query, key, value = (
            x.reshape(length, heads, -1).transpose(0, 1) for x in (query[:, columns], key[:, columns], value)
        )
        query, key = (
            torch.cat([a * cos - b * sin, b * cos + a * sin], -1) for a, b in (query.chunk(2, -1), key.chunk(2, -1))
        )
        ours = nn.functional.scaled_dot_product_attention(query, key, value).transpose(0, 1).flatten(1)
        if (ours - attended).norm() <= 2e-4 * attended.norm():
            return order, heads, theta, columns
    raise UnknownArchitectureError("its attention is not the rotary kind that we know")


def _thetas(config: dict[str, Any]) -> Iterator[float]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from list(_thetas(value))[:-1]
        elif any(word in str(key) for word in ("theta", "base")) and isinstance(value, int | float) and value > 1:
            yield float(value)
    yield 10_000.0
