"""The initialisation and the loss that the two demo token classifiers share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer

from tachygraph_bench.demo import training
from tachygraph_bench.demo.data import JsonRow
from tachygraph_bench.standins.classifier import CONTEXT
from tachygraph_export.checkpoint import fetch
from tachygraph_export.tokens.original import load_model

HEAD_WIDTH = 16
LONGEST = CONTEXT - 2
_START, _PAD, _END = range(3)
_SCALE = 0.2
_FREQUENCIES = 2.2 * 0.48 ** torch.arange(HEAD_WIDTH // 2)


class TaggedExample(NamedTuple):
    ids: list[int]
    targets: list[int]


def tag(tokenizer: Tokenizer, text: str, spans: Sequence[JsonRow], labels: Sequence[str]) -> TaggedExample:
    """Tokenize a text and label its subwords. Those outside the spans get `O`, or are ignored if there is no `O`."""
    owners: list[JsonRow | None] = [None] * len(text)
    for span in spans:
        owners[span["start"] : span["end"]] = [span] * (span["end"] - span["start"])
    encoding = tokenizer.encode(text, add_special_tokens=False)
    outside = labels.index("O") if "O" in labels else training.IGNORE
    targets, before = [], None
    for start, end in encoding.offsets:
        if start == end:
            targets.append(training.IGNORE)
            continue
        owner = owners[end - 1]
        targets.append(labels.index(f"{'I' if owner is before else 'B'}-{owner['label']}") if owner else outside)
        before = owner
    return TaggedExample(encoding.ids, targets)


@torch.no_grad()
def initialise(folder: Path, texts: Sequence[str], *, reaches: Sequence[int], dropout: float) -> tuple[Any, Tokenizer]:
    """Load the stand-in in `folder` with new weights. `reaches` is the distance at which each layer first attends.

    With so little data, a transformer learns neither word similarity nor word order. So embeddings start from
    co-occurrence in `texts`, positions are fixed sinusoids, and each head starts by attending to one neighbour.
    """
    standin = load_model(fetch(str(folder)), trust_remote_code=False)
    config = standin.config
    config.update({"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": 0.0, "initializer_range": 0.04})
    config._attn_implementation = "sdpa"
    model, tokenizer = type(standin)(config), Tokenizer.from_file(str(folder / "tokenizer.json"))
    embeddings = model.base_model.embeddings
    words, positions = embeddings.word_embeddings.weight, embeddings.position_embeddings.weight
    ids = [index for text in texts for index in tokenizer.encode(text).ids]
    words.zero_()[:, HEAD_WIDTH:] = _SCALE * _by_neighbours(torch.tensor(ids), *words[:, HEAD_WIDTH:].shape)
    angles = torch.arange(len(positions))[:, None] * _FREQUENCIES
    positions.requires_grad_(False).zero_()[:, :HEAD_WIDTH] = (
        _SCALE * 2**0.5 * torch.cat([angles.cos(), angles.sin()], 1)
    )
    for layer, reach in zip(model.base_model.encoder.layer, reaches, strict=True):
        shares = 1 / (1 + (_FREQUENCIES * (reach - 1)) ** 2)
        gains = (22 * shares / shares.sum()).sqrt().repeat(2).diag()
        attention = layer.attention.self
        heads = zip(attention.query.weight.split(HEAD_WIDTH), attention.key.weight.split(HEAD_WIDTH), strict=True)
        for head, (query, key) in enumerate(heads):
            turn = training.neighbour(head) * reach * _FREQUENCIES
            cos, sin = turn.cos().diag(), turn.sin().diag()
            query[:, :HEAD_WIDTH] = gains @ torch.cat([torch.cat([cos, -sin], 1), torch.cat([sin, cos], 1)])
            key[:, :HEAD_WIDTH] = gains
    return model, tokenizer


def _by_neighbours(ids: torch.Tensor, size: int, width: int) -> torch.Tensor:
    """Embed each subword by the principal components of its mutual information with the subwords next to it."""
    pairs = torch.bincount(ids[:-1] * size + ids[1:], minlength=size * size).view(size, size).float()
    expected = pairs.sum(1, keepdim=True) * pairs.sum(0) / pairs.sum()
    information = (pairs / (expected + 0.5)).log1p()
    rows = torch.nn.functional.normalize(torch.cat([information, information.T], 1))
    vectors, strengths, _ = torch.pca_lowrank(rows, width)
    return torch.nn.functional.layer_norm(vectors * strengths.sqrt(), (width,)) + 0.2 * torch.randn(size, width)


def loss(model: Any, draw: Callable[[], Sequence[TaggedExample]], *, noise: float) -> Callable[[float], torch.Tensor]:
    """Return the loss function for batches from `draw`. A share `noise` of subwords is randomised to teach context."""

    def batch_loss(_: float) -> torch.Tensor:
        rows = [(row, training.crop(len(row.ids), LONGEST)) for row in draw()]
        ids = training.padded([[_START, *row.ids[kept], _END] for row, kept in rows], _PAD)
        targets = [[training.IGNORE, *row.targets[kept], training.IGNORE] for row, kept in rows]
        replaced = (torch.rand(ids.shape) < noise) & (ids > _END)
        ids = torch.where(replaced, torch.randint_like(ids, _END + 1, model.config.vocab_size), ids)
        logits = model(input_ids=ids, attention_mask=ids != _PAD).logits
        return training.cross_entropy(logits, training.padded(targets, training.IGNORE))

    return batch_loss
