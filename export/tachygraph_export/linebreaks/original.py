"""Load and run the line-break classifier in torch, as its authors do."""

import re
from collections.abc import Mapping

import torch
from transformers import CanineConfig, CanineModel

from tachygraph.errors import ExportError
from tachygraph_export.checkpoint import Checkpoint
from tachygraph_kernels.rows import MASK, Outputs, Port, Rows, Signature

WEIGHTS = "best_model.pt"
THRESHOLD = "threshold.json"
PADDED = 128
"""Every row was padded to this length in training."""
HEAD_WIDTH = 64
INPUTS = {"input_ids": Port(dtype="int64"), MASK: Port(dtype="int64")}

_POSITIONS = "canine.char_embeddings.char_position_embeddings.weight"


class BoundaryClassifier(torch.nn.Module):
    def __init__(self, config: CanineConfig) -> None:
        super().__init__()
        self.canine = CanineModel(config)
        self.classifier = torch.nn.Linear(config.hidden_size, 1)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        """Return the logits, which are [batch, 1]."""
        states = self.canine(input_ids=input_ids, attention_mask=attention_mask)
        return self.classifier(states.last_hidden_state[:, 0])


def configure(*, width: int, layers: int, inner: int, buckets: int, hashes: int = 8, types: int = 16) -> CanineConfig:
    """Return the configuration of CANINE-s with these sizes. `inner` is the width of the feed-forward layer."""
    return CanineConfig(
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=width // HEAD_WIDTH,
        intermediate_size=inner,
        num_hash_buckets=buckets,
        max_position_embeddings=buckets,
        num_hash_functions=hashes,
        type_vocab_size=types,
    )


def load(checkpoint: Checkpoint) -> BoundaryClassifier:
    """Load the classifier. The checkpoint has no configuration, so every size comes from its tensors."""
    path = checkpoint.file if checkpoint.file and checkpoint.file.suffix == ".pt" else checkpoint.require(WEIGHTS)
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch passes on any error of its archive reader or unpickler.
        raise ExportError(
            f"{path.name} in {checkpoint.name} is damaged, or holds more than tensors ({type(error).__name__})"
        ) from error
    try:
        # The pooler is never read, and older versions of transformers also saved the positions.
        state = {name: tensor.float() for name, tensor in state.items() if not re.search("pooler|position_ids", name)}
        config = _measure(state, checkpoint.name)
        with torch.device("meta"):
            model = BoundaryClassifier(config)
        model.canine.pooler = None
        embeddings = model.canine.char_embeddings
        embeddings.char_position_embeddings = torch.nn.Embedding.from_pretrained(state[_POSITIONS])
        embeddings.position_ids = torch.arange(PADDED)[None]
        model.load_state_dict(state, assign=True)
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = f"it has no tensor {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise ExportError(f"{path.name} in {checkpoint.name} is not a CANINE line-break classifier: {cause}") from error
    return model.eval()


def _measure(state: Mapping[str, torch.Tensor], name: str) -> CanineConfig:
    (positions, width), head = state[_POSITIONS].shape, state["classifier.weight"]
    if head.shape[1] == width + 1:
        raise ExportError(
            f"{name} was trained with a lexicon feature (its classifier is {width + 1} wide), and the lexicon is not "
            "part of a checkpoint. Export one that was trained with use_lexicon=False"
        )
    if width % HEAD_WIDTH:
        raise ValueError(f"its width, {width}, is not a whole number of heads of {HEAD_WIDTH}")
    if positions < PADDED:
        raise ValueError(f"it has {positions} positions, and rows are padded to {PADDED}")
    buckets, shard = state["canine.char_embeddings.HashBucketCodepointEmbedder_0.weight"].shape
    return configure(
        width=width,
        layers=len({key.split(".")[3] for key in state if key.startswith("canine.encoder.layer.")}),
        inner=len(state["canine.encoder.layer.0.intermediate.dense.weight"]),
        buckets=buckets,
        hashes=width // shard,
        types=len(state["canine.char_embeddings.token_type_embeddings.weight"]),
    )


def pad(rows: Rows, length: int = PADDED) -> dict[str, torch.Tensor]:
    """Return the model's inputs for `rows`, padded to `length`, which by default is the length used in training."""
    feed = Signature(INPUTS, {}, PADDED).pad(rows)
    return {
        name: torch.nn.functional.pad(torch.from_numpy(values), (0, length - values.shape[1]))
        for name, values in feed.items()
    }


def run(model: BoundaryClassifier, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
    batches = zip(*(values.split(32) for values in pad(rows).values()), strict=True)
    with torch.no_grad():
        return dict.fromkeys(outputs, torch.cat([model(*batch) for batch in batches]).numpy())
