"""The code that the stand-ins of the two token classifiers share."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer

SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
MASK = "<mask>"
CONTEXT = 512
_SAMPLE = (8, 96)


def config_sizes(labels: Sequence[str], sizes: Mapping[str, int]) -> dict[str, Any]:
    return {
        "num_hidden_layers": sizes["layers"],
        "hidden_size": sizes["width"],
        "num_attention_heads": sizes["heads"],
        "intermediate_size": 4 * sizes["width"],
        "id2label": dict(enumerate(labels)),
        "label2id": {label: index for index, label in enumerate(labels)},
    }


@torch.no_grad()
def randomise(model: Any, seed: int, *, persistence: float, position_weight: float) -> None:
    """Give every parameter a random value, so that an export that drops one fails its parity check.

    Each position embedding is correlated by `persistence` with the one before it, so that labels come in runs as real
    ones do. The position embeddings are then multiplied by `position_weight`.
    """
    generator = torch.Generator().manual_seed(seed)
    for name, values in sorted(model.named_parameters()):  # The unsorted order depends on the version of transformers.
        if name.endswith("LayerNorm.weight"):
            values.normal_(1, 0.05, generator=generator)
        elif name.endswith("bias") or "embeddings" in name:
            values.normal_(0, 0.02, generator=generator)
        else:  # Queries and keys are made large enough that attention is not uniform.
            gain = 1.0 if ".query." in name or ".key." in name else 3.0 if "classifier" in name else 0.4
            values.normal_(0, gain / values.shape[1] ** 0.5, generator=generator)
    positions = model.base_model.embeddings.position_embeddings.weight
    for index in range(1, len(positions)):
        positions[index] = persistence * positions[index - 1] + (1 - persistence**2) ** 0.5 * positions[index]
    positions *= position_weight


@torch.no_grad()
def balance_labels(model: Any, tokenizer: Tokenizer, texts: Sequence[str]) -> None:
    """Give each label the same mean logit on the texts, so that every label occurs."""
    rows, length = _SAMPLE
    sample = " ".join(text[:400] for text in texts[:64])
    ids = torch.tensor(tokenizer.encode(sample, add_special_tokens=False).ids or [0])
    logits = model.eval()(input_ids=ids[torch.arange(rows * length) % len(ids)].view(rows, length)).logits.flatten(0, 1)
    model.classifier.bias -= logits.mean(0)


def save_tokenizer(tokenizer: Tokenizer, folder: Path, class_name: str) -> None:
    """Write the tokenizer's files directly, since transformers 4 can't read a config that version 5 saved."""
    start, pad, end, unknown = SPECIAL
    roles = {"bos": start, "cls": start, "eos": end, "sep": end, "pad": pad, "unk": unknown, "mask": MASK}
    tokens = {f"{role}_token": token for role, token in roles.items()}
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "special_tokens_map.json").write_text(json.dumps(tokens))
    config = tokens | {"tokenizer_class": class_name, "model_max_length": CONTEXT}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
