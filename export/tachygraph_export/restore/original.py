"""Wrap the repository's model in our ports. Its inputs are found from its signature, and its heads by their shapes."""

import dataclasses
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tachygraph.errors import ExportError
from tachygraph.tasks.restore.queries import CHARACTER_IDS, DATE, GAPS, LETTERS, PICKS, REGION, WORD_IDS
from tachygraph_export import tracing
from tachygraph_export.graph import Network, redeclare
from tachygraph_export.restore.remote import repository_errors
from tachygraph_kernels.rows import BATCH, LENGTH, MASK, Outputs, Port, Rows, Signature

INPUTS = {
    CHARACTER_IDS: Port(dtype="int64"),
    WORD_IDS: Port(dtype="int64"),
    MASK: Port(dtype="int64"),
    PICKS: Port(axis=PICKS, dtype="int64"),
}
HINTS = {
    LETTERS: "restor|char|mlm",
    GAPS: "unk|gap|expan",
    DATE: "date|dating|year|period|time",
    REGION: "region|dialect|place|geo",
}
_ROLES = {
    MASK: ("attention_mask", "(attn|pad.*)_?mask|mask"),
    WORD_IDS: ("word_ids", "(?!.*(mask|label|embed)).*(word|lex).*"),
    CHARACTER_IDS: ("input_ids", "(?!.*(mask|label|embed|word)).*char.*", "ids|tokens|x"),
}


def roles(names: Sequence[str]) -> dict[str, str]:
    """Find each of our inputs among `names`, which are a model's parameters or a batch's keys."""
    found = {}
    for role, patterns in _ROLES.items():
        if matches := [name for pattern in patterns for name in names if re.fullmatch(pattern, name)]:
            found[role] = matches[0]
    return found


class OriginalModel(torch.nn.Module):
    """This wraps the repository's model, so that it takes and returns the same tensors as the graph."""

    def __init__(self, model: Any, *, characters: int, context: int, batch_keys: Mapping[str, str]) -> None:
        """Wrap `model`. `characters` is the number of ids, and `batch_keys` maps our input names to the collator's."""
        super().__init__()
        self.model = model
        parameters = inspect.signature(model.forward).parameters
        named = [name for name, each in parameters.items() if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        open_ended = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
        self._names = {role: key for role, key in batch_keys.items() if open_ended or key in named} | roles(named)
        if not {CHARACTER_IDS, WORD_IDS} <= self._names.keys():
            raise ExportError(f"can't tell which of the model's inputs ({', '.join(named)}) take characters and words")
        ids = torch.ones(3, 7, dtype=torch.int64)
        with repository_errors("running the model"):
            tensors = self._call(ids, ids, ids)
        self._heads = _find_heads(tensors, characters, {each.shape[1] for each in _tables(model)})
        widths = {head: tensors[name].shape[-1] for head, name in self._heads.items()}
        outputs = {
            head: Port(axis=PICKS if head in (LETTERS, GAPS) else BATCH, width=width, argmax=True)
            for head, width in widths.items()
        }
        self.signature = Signature(INPUTS, outputs, context)
        self.eval()

    def heads(self, ids: Tensor, words: Tensor, mask: Tensor) -> dict[str, Tensor]:
        """Return each head's logits, at every position."""
        tensors = self._call(ids, words, mask)
        return {head: tensors[name] for head, name in self._heads.items()}

    def forward(self, ids: Tensor, words: Tensor, mask: Tensor, picks: Tensor) -> tuple[Tensor, ...]:
        # A model with no mask parameter finds the padding by its id, 0. Multiplying by the mask keeps that input in the
        # trace.
        heads = self.heads(ids if MASK in self._names else ids * mask, words, mask)
        return tuple(
            heads[name] if port.axis == BATCH else heads[name].gather(1, picks[:, :, None].expand(-1, -1, port.width))
            for name, port in self.signature.outputs.items()
        )

    def run(self, rows: Rows, names: tuple[str, ...]) -> Outputs:
        """Compute the outputs in `names`. Only rows of one length share a batch, so padding can't affect the result."""
        ports = self.signature.outputs
        outputs = {name: np.empty((rows.size(ports[name].axis), ports[name].width or 1), np.float32) for name in names}
        for length in np.unique(rows.lengths):
            same = np.flatnonzero(rows.lengths == length)
            for which in np.array_split(same, min(len(same), -(-len(same) * length // 8192))):
                part, where = self.signature.take(rows, which)
                feed = map(torch.from_numpy, self.signature.pad(part).values())
                with repository_errors("running the model"), torch.no_grad():
                    padded = {name: each.numpy() for name, each in zip(ports, self(*feed), strict=True)}
                for name, values in self.signature.unpad(part, {name: padded[name] for name in names}).items():
                    outputs[name][where[ports[name].axis]] = values
        return outputs

    def trace(self, sample: Rows) -> Network:
        """Trace the model on `sample`. The probes have other shapes, so they catch any size that is hard-coded."""
        example = {name: torch.from_numpy(values) for name, values in self.signature.pad(sample).items()}
        axes = {name: {0: BATCH, 1: port.axis} for name, port in INPUTS.items()}
        with repository_errors("being traced"):
            model = tracing.trace(self, example, self.signature.outputs, axes, opset=18)
        redeclare(model.graph, self.signature)
        return Network(model, {})

    def _call(self, ids: Tensor, words: Tensor, mask: Tensor) -> dict[str, Tensor]:
        given = {CHARACTER_IDS: ids, WORD_IDS: words, MASK: mask}
        return dict(_flatten(self.model(**{name: given[role] for role, name in self._names.items()}), "output"))


def random_rows(lengths: Sequence[int], *, characters: int, words: int, seed: int = 0) -> Rows:
    """Return rows of these `lengths`, with random ids other than the padding's. Every third position is read."""
    rng, sizes = np.random.default_rng(seed), np.array(lengths)
    picks = [np.arange(0, length, 3) for length in lengths]
    inputs = {
        CHARACTER_IDS: rng.integers(1, characters, sizes.sum()),
        WORD_IDS: rng.integers(0, words, sizes.sum()),
        PICKS: np.concatenate(picks),
    }
    return Rows(inputs, {LENGTH: sizes, PICKS: np.array([len(each) for each in picks])})


def _tables(model: Any) -> list[Tensor]:
    return [module.weight for module in model.modules() if isinstance(module, torch.nn.Embedding)]


def _flatten(value: Any, path: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield path, value
    elif isinstance(value, Mapping):
        for key, each in value.items():
            yield from _flatten(each, f"{path}.{key}")
    elif isinstance(value, tuple | list):
        for key, each in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            yield from _flatten(each, f"{path}.{key}")
    elif dataclasses.is_dataclass(value):
        yield from _flatten({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, path)
    elif hasattr(value, "__dict__"):
        yield from _flatten(vars(value), path)


def _find_heads(tensors: Mapping[str, Tensor], characters: int, hidden: set[int]) -> dict[str, str]:
    """Tell which of `tensors`, the model's outputs for 3 rows of 7 characters, belongs to each head.

    Shapes decide first, and names settle what they leave open. Without telling names, the wider of the two sequence
    heads is taken for the date.
    """
    shapes = {name: tuple(each.shape) for name, each in tensors.items() if each.is_floating_point()}
    local = {name: shape[2] for name, shape in shapes.items() if len(shape) == 3 and shape[:2] == (3, 7)}
    whole = {name: shape[1] for name, shape in shapes.items() if len(shape) == 2 and shape[0] == 3 and shape[1] > 1}
    fitting = {
        LETTERS: sorted((name for name in local if characters <= local[name] < characters + 64), key=local.__getitem__),
        GAPS: [name for name in local if local[name] == 2],
        DATE: sorted(whole, key=lambda name: (whole[name] in hidden, -whole[name])),
        REGION: sorted(whole, key=lambda name: (whole[name] in hidden, whole[name])),
    }
    heads: dict[str, str] = {}
    for head, names in fitting.items():
        free = [name for name in names if name not in heads.values()]
        hinted = [name for name in free if re.search(HINTS[head], name.lower())]
        free = hinted or [name for name in free if head == LETTERS or shapes[name][-1] not in hidden]
        if not free:
            listing = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
            raise ExportError(f"the model has no head for the {head}. For 3 rows of 7 characters it gives: {listing}")
        heads[head] = free[0]
    return heads
