"""Export token classifiers, for `sections` and `entities`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from tachygraph.bundle import TOKENIZER
from tachygraph.errors import ExportError
from tachygraph.probes import Probe
from tachygraph.sources import TOKEN_TASKS, token_task
from tachygraph_export.checkpoint import Checkpoint
from tachygraph_export.conversion import Conversion
from tachygraph_export.tokens import native, tokenizer, traced
from tachygraph_export.tokens.original import load_model
from tachygraph_kernels.rows import MASK, Outputs, Port, Rows, Signature, offsets_of

MAX_LENGTH = 512
_NOISE = 1e-3
_INPUTS = {"input_ids": Port(dtype="int64"), MASK: Port(dtype="int64")}


def convert(checkpoints: Sequence[Checkpoint], *, task: str | None, trust_remote_code: bool) -> Conversion:
    """Convert one token classifier. Without `task`, its labels decide between `sections` and `entities`."""
    if len(checkpoints) != 1:
        raise ExportError(f"a token classifier is exported from one source, not {len(checkpoints)}")
    (checkpoint,) = checkpoints
    if task not in (None, *TOKEN_TASKS):
        raise ExportError(f"{checkpoint.name} is a token classifier, for `sections` or `entities`, not for `{task}`")
    model = load_model(checkpoint, trust_remote_code=trust_remote_code)
    labels = [model.config.id2label[index] for index in range(model.config.num_labels)]
    task = task or token_task(labels)
    exported = tokenizer.export(checkpoint, words=task == "sections", trust_remote_code=trust_remote_code)
    if exported.size > (rows := model.get_input_embeddings().num_embeddings):
        raise ExportError(f"the tokenizer of {checkpoint.name} has {exported.size:,} ids, and its model only {rows:,}")

    max_length = int(min(MAX_LENGTH, exported.max_length, native.positions(model) or MAX_LENGTH))
    outputs = {"logits": Port(width=len(labels), argmax=True), "probabilities": Port(width=len(labels))}
    is_native = native.fits(model, exported.prefix + exported.suffix)
    signature = Signature(_INPUTS, outputs, max_length)
    return Conversion(
        task=task,
        network=(native if is_native else traced).build(model, signature),
        signature=signature,
        native=is_native,
        reference=partial(_reference, model),
        probes=exported.probe_texts(max_length),
        sensitivity=partial(_sensitivity, model),
        labels=labels,
        settings={"prefix": exported.prefix, "suffix": exported.suffix},
        files={TOKENIZER: exported.json},
    )


def _reference(model: Any, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
    """Run torch on one row at a time, so that padding can't affect the result."""
    ids = torch.from_numpy(rows.inputs["input_ids"]).long().tensor_split(offsets_of(rows.lengths)[1:-1].tolist())
    logits = torch.cat([model(input_ids=row[None], attention_mask=torch.ones_like(row)[None]).logits[0] for row in ids])
    values = {"logits": logits, "probabilities": logits.softmax(-1)}
    return {name: values[name].detach().numpy() for name in outputs}


def _sensitivity(model: Any, probe: Probe) -> float:
    """Add relative noise to the embeddings, and return the largest relative change of a logit as a multiple of it."""
    rng = torch.Generator().manual_seed(0)

    def perturb(_: Any, __: Any, embeddings: torch.Tensor) -> torch.Tensor:
        return embeddings * (1 + _NOISE * torch.randn(embeddings.shape, generator=rng))

    with model.get_input_embeddings().register_forward_hook(perturb):
        perturbed = _reference(model, probe.rows, ("logits",))["logits"]
    logits = probe.expected["logits"]
    return float(abs(perturbed - logits).max() / (_NOISE * (logits.std() or 1)))
