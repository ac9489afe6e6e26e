"""A stand-in for Grammateus: RoBERTa with byte-level BPE and 31 BIO labels."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import RobertaConfig, RobertaForTokenClassification

from tachygraph.tasks.tagging import split_label
from tachygraph_bench.standins import Size, classifier
from tachygraph_bench.standins.texts import greek

TYPES = (
    "AGE", "COMMODITY", "CURRENCY", "DATE_REF", "FRACTION", "MONEY_AMOUNT", "OCCUPATION", "PERSON", "PERSON_ROLE",
    "PLACE", "PRICE_TERM", "QUANTITY", "TAX_TERM", "TRANSACTION", "UNIT",
)  # fmt: skip
LABELS = ("O", *(f"{prefix}-{name}" for name in TYPES for prefix in "BI"))
SIZES = {
    "tiny": {"layers": 2, "width": 64, "heads": 2, "vocabulary": 1000},
    "full": {"layers": 12, "width": 768, "heads": 12, "vocabulary": 52_000},
}
SPANS_PER_TOKEN = 0.17
"""The density of entities in the 115 papyri of the authors' reference set. Decoding time grows with it."""
_SAMPLE_TOKENS = 2500
_TIE_MARGIN = 1e-2
"""Added to the bias shift, which equals one token's margin and would otherwise leave that token in an exact tie."""


def write(folder: Path, *, size: Size, seed: int = 0, texts: Sequence[str] = (), **sizes: int) -> list[Path]:
    """Write the stand-in. `sizes` overrides entries of SIZES."""
    sizes = SIZES[size] | sizes
    texts = texts or greek(3000 if size == "full" else 100)
    tokenizer = _train(texts, sizes["vocabulary"])
    config = RobertaConfig(
        vocab_size=max(sizes["vocabulary"], tokenizer.get_vocab_size()),
        max_position_embeddings=classifier.CONTEXT + 2,
        type_vocab_size=1,
        layer_norm_eps=1e-5,
        **classifier.config_sizes(LABELS, sizes),
    )
    model = RobertaForTokenClassification(config)
    classifier.randomise(model, seed, persistence=0.8, position_weight=1.0)
    classifier.balance_labels(model, tokenizer, texts)
    _match_span_density(model, tokenizer, texts)
    model.save_pretrained(folder)
    classifier.save_tokenizer(tokenizer, folder, "RobertaTokenizer")
    tokenizer.model.save(str(folder))
    return [folder]


@torch.no_grad()
def _match_span_density(model: Any, tokenizer: Tokenizer, texts: Sequence[str]) -> None:
    """Raise the bias of the outside label until the texts have as many spans per token as real ones."""
    outputs: list[torch.Tensor] = []
    for text in texts:
        ids = torch.tensor([tokenizer.encode(text).ids[: classifier.CONTEXT]])
        outputs.append(model(input_ids=ids).logits[0, 1:-1])
        if sum(map(len, outputs)) > _SAMPLE_TOKENS:
            break
    logits = torch.cat(outputs)
    best = logits[:, 1:].max(-1)
    lead, tags = best.values - logits[:, 0], [split_label(LABELS[1 + index]) for index in best.indices.tolist()]
    follows = torch.tensor([False, *(prefix == "I" and name == last for (_, last), (prefix, name) in pairwise(tags))])
    for shift in lead.sort(descending=True).values:
        inside = lead > shift
        if (inside & ~(follows & inside.roll(1))).float().mean() >= SPANS_PER_TOKEN:
            break
    model.classifier.bias[0] += shift + _TIE_MARGIN


def _train(texts: Sequence[str], vocabulary: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary,
        min_frequency=2,
        show_progress=False,
        special_tokens=[*classifier.SPECIAL, classifier.MASK],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer
