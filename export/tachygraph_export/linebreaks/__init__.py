"""Export the CANINE line-break classifier."""

from collections.abc import Sequence
from functools import partial

from tachygraph.errors import ExportError
from tachygraph.tasks.linebreaks.task import logit
from tachygraph_export.checkpoint import Checkpoint
from tachygraph_export.conversion import Conversion, arrays
from tachygraph_export.linebreaks import native, original

_PROBES = (
    [["quod est con", "tra legem", ""]],
    [
        [
            "Y porque el mercader no puede saber de cierto lo que valdrá ma",
            "ñana su hazienda, conuiene que el precio ſe taſſe ſegun el tiempo pre",
            "ſente, & nõ aliter: ꝑ quod patet reſponſio ad ſecundum.",
            "¶ Quæritur 𝔡𝔢 λόγος",
            "vtrum ſit li",
            "citum",
            "a",
            "",
            "",
            "Reſpondeo dicẽdum, quòd duplex eſt commu",
            "tatio rerum. Vna naturalis",
        ]
    ],
)


def convert(checkpoints: Sequence[Checkpoint], *, task: str | None, trust_remote_code: bool) -> Conversion:
    """Convert one line-break checkpoint. It needs no `trust_remote_code`."""
    if len(checkpoints) != 1:
        raise ExportError(f"a linebreaks model is one checkpoint, not {len(checkpoints)}")
    threshold = _threshold(checkpoints[0])
    model = original.load(checkpoints[0])
    network, signature = native.build(arrays(model.state_dict()), model.canine.config, threshold=logit(threshold))
    return Conversion(
        task="linebreaks",
        network=network,
        signature=signature,
        native=True,
        reference=partial(original.run, model),
        probes=_PROBES,
        settings={"threshold": threshold},
    )


def _threshold(checkpoint: Checkpoint) -> float:
    stored = checkpoint.json(original.THRESHOLD)
    threshold = stored.get("threshold") if isinstance(stored, dict) else None
    if not isinstance(threshold, float) or not 0 < threshold < 1:
        raise ExportError(f'{original.THRESHOLD} in {checkpoint.name} must hold {{"threshold": P}}, with 0 < P < 1')
    return threshold
