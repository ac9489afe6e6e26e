"""A stand-in for `embed`: a forward and a backward language model in flair's format, written without flair."""

import pickle
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from tachygraph_bench.standins import DIRECTIONS, Size
from tachygraph_export.embed.original import FILE, LanguageModel

_SIZES = {
    "tiny": {"characters": 96, "embedding": 12, "hidden": 32, "layers": 1, "nout": None},
    "full": {"characters": 310, "embedding": 100, "hidden": 2048, "layers": 1, "nout": None},
}
_BUILT_IN = f" {string.ascii_letters}.,/’ſâêîôûíæůē\u0304\u0364\u0365{string.digits}"


def write(folder: Path, *, size: Size, seed: int = 0, texts: Sequence[str] = (), **sizes: Any) -> list[Path]:
    """Write both directions. `sizes` overrides any of characters, embedding, hidden, layers and nout."""
    sizes = _SIZES[size] | sizes
    characters = alphabet(texts, sizes["characters"])
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        for direction in DIRECTIONS:
            model = LanguageModel(**sizes)
            model.direction, model.characters = direction, characters
            # With torch's initial weights, an LSTM forgets within a few steps, which would hide a lost state.
            for inward, recurrent, bias, _ in model.rnn.all_weights:
                inward.normal_(std=inward.shape[1] ** -0.5)
                recurrent.mul_(2)
                bias.chunk(4)[1].fill_(1.5)
            save(model, folder / direction / FILE)
    return [folder / direction for direction in DIRECTIONS]


def alphabet(texts: Sequence[str], size: int) -> dict[str, int]:
    """Assign ids below `size` to the commonest characters of the texts. Id 0 is kept for unknown characters."""
    counts = Counter(unicodedata.normalize("NFC", "".join(texts)))
    ranked = ["\n", " ", *(character for character, _ in counts.most_common()), *_BUILT_IN]
    filler = map(chr, range(0xC0, 0xC0 + size))
    return dict(zip(dict.fromkeys([*ranked, *filler]), range(1, size), strict=False))


def save(model: LanguageModel, path: Path) -> None:
    dictionary = _Dictionary({b"<unk>": 0} | {item.encode(): index for item, index in model.characters.items()})
    saved = {
        "state_dict": model.state_dict(),
        "dictionary": dictionary,
        "is_forward_lm": model.direction == "forward",
        "hidden_size": model.rnn.hidden_size,
        "nlayers": model.rnn.num_layers,
        "embedding_size": model.rnn.input_size,
        "nout": model.proj and model.width,
        "document_delimiter": model.delimiter,
        "dropout": 0.1,
        "recurrent_type": "LSTM",
        "has_decoder": model.decoder is not None,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(saved, path, pickle_module=SimpleNamespace(__name__=__name__, Pickler=_Pickler), pickle_protocol=4)


class _Dictionary:
    def __init__(self, ids: dict[bytes, int]) -> None:
        self.item2idx, self.idx2item = ids, sorted(ids, key=ids.__getitem__)
        self.add_unk, self.multi_label, self.span_labels = True, False, False


class _Pickler(pickle._Pickler):
    """Writes our dictionary's class under flair's name, which the usual pickler would try to import."""

    def save_global(self, obj: Any, name: str | None = None) -> None:
        base: Any = super()
        if obj is _Dictionary:
            self.write(pickle.GLOBAL + b"flair.data\nDictionary\n")  # type: ignore[attr-defined]
        else:
            base.save_global(obj, name)
