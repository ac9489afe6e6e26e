"""Export a Flair character language model, or a forward and a backward one stacked."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from tachygraph.errors import ExportError
from tachygraph.tasks.embed.chunks import READS
from tachygraph_export.checkpoint import Checkpoint
from tachygraph_export.conversion import Conversion
from tachygraph_export.embed import network, original
from tachygraph_export.embed.original import LanguageModel
from tachygraph_kernels.rows import BATCH, MASK, Outputs, Port, Rows, Signature, offsets_of

MAX_CHUNK = 128
# States and vectors are large, so the probes are short. The last has enough rows for the GPU's tiled kernel.
_PROBES = (
    ["vn̄ ſo"],
    ["Diz iſt ein ſchoͤne rede, d’ ich ☃ gelouben wil.", ["er", "ſprach", "alſo"]],
    [[letters] for letters in "a e i o u d n r ſ t h l v g c m z w er vn".split()],  # noqa: SIM905
)


def convert(checkpoints: Sequence[Checkpoint], *, task: str | None, trust_remote_code: bool) -> Conversion:
    """Convert one language model, or a forward and a backward one. Neither kind needs `trust_remote_code`."""
    models = [original.load(each.file or each.require(original.FILE)) for each in checkpoints]
    directions = [model.direction for model in models]
    if len(set(directions)) < len(models):
        raise ExportError(f"give one language model, or a forward and a backward one, not {' and '.join(directions)}")
    if len({len(model.delimiter) for model in models}) > 1:
        raise ExportError("the two models' document delimiters differ in length; export each by itself")
    signature = _signature(models)
    return Conversion(
        task="embed",
        network=network.trace(models, signature),
        signature=signature,
        native=True,
        reference=partial(_reference, models),
        probes=_PROBES,
        settings={
            "directions": [
                {"name": m.direction, "width": m.width, "delimiter": m.delimiter, "characters": m.characters}
                for m in models
            ]
        },
    )


def _signature(models: Sequence[LanguageModel]) -> Signature:
    state = Port(axis=BATCH, width=sum(2 * model.rnn.num_layers * model.rnn.hidden_size for model in models))
    read = Port(axis=READS, width=len(models), dtype="int64")
    inputs = {"input_ids": Port(width=len(models), dtype="int64"), MASK: Port(dtype="int64"), "state": state}
    outputs = {"vectors": Port(axis=READS, width=sum(model.width for model in models)), "next_state": state}
    if all(model.decoder for model in models):
        outputs["bits"] = Port(axis=READS, width=len(models))
    return Signature(inputs | {"positions": read, "targets": read}, outputs, MAX_CHUNK)


def _reference(models: Sequence[LanguageModel], rows: Rows, names: tuple[str, ...]) -> Outputs:
    """Compute the graph's outputs with torch's own LSTM, one row at a time."""
    inputs = {name: torch.from_numpy(values) for name, values in rows.inputs.items()}
    steps, reads = offsets_of(rows.lengths), offsets_of(rows.counts[READS])
    sizes = [2 * model.rnn.num_layers * model.rnn.hidden_size for model in models]
    outputs: dict[str, list[torch.Tensor]] = {name: [] for name in names}
    for row in range(len(rows)):
        own, parts = slice(reads[row], reads[row + 1]), []
        for column, (model, state) in enumerate(zip(models, inputs["state"][row].split(sizes), strict=True)):
            h, c = state.view(model.rnn.num_layers, 2, 1, -1).transpose(0, 1).contiguous()
            states, after = model(inputs["input_ids"][steps[row] : steps[row + 1], column, None], (h, c))
            part = {"vectors": states[inputs["positions"][own, column], 0]}
            part["next_state"] = torch.stack(after, 1).view(1, -1)
            if model.decoder:
                logs = model.decoder(part["vectors"]).log_softmax(1)
                part["bits"] = logs.gather(1, inputs["targets"][own, column, None]) / -math.log(2)
            parts.append(part)
        for name in names:
            outputs[name].append(torch.cat([part[name] for part in parts], 1))
    return {name: np.concatenate([value.numpy() for value in values]) for name, values in outputs.items()}
