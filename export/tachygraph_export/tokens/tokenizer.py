"""Export a checkpoint's tokenizer as one tokenizer.json that needs no transformers."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import transformers
from tokenizers import Tokenizer

from tachygraph.errors import ExportError
from tachygraph.tasks.tagging.subwords import ID, TextTokenizer
from tachygraph_export.checkpoint import Checkpoint
from tachygraph_kernels.rows import Array

SENTENCES = (
    "Maria Huber sold her mill near Vienna to the Abbey of Melk.",
    "In nomine sancte et individue trinitatis. Ego Fridericus, dux Austrie, notum facio omnibus hanc paginam "
    "inspecturis, quod vineam in Grinzing ecclesie contuli. Datum Wienne, anno domini MCCXLIII.",
    "Ἀπολλώνιος Ζήνωνι χαίρειν. ἀπέχω παρὰ σοῦ πυροῦ ἀρτάβας δύο καὶ ἀργυρίου δραχμὰς ρκ\nἐν Φιλαδελφείᾳ … (ἔτους) κθ.",
    "Wir Albreht von gotes gnaden tuͦn kunt allen, die diſen brief ſehent oder hoͤrent leſen.",
    "Поклонъ от Онфима к Даниле 𐅵 1260",
    "Amen",
)
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
_UNWRITABLE = "\ud7ff \ud7ff"
"""No piece of text can match this suffix. Its code point is unassigned, and spaces become `▁` before the lookup."""


@dataclass(frozen=True, kw_only=True)
class ExportedTokenizer:
    tokenizer: Tokenizer
    json: str
    prefix: list[int]
    suffix: list[int]
    size: int
    """The size is one more than the largest id that a text can give."""
    max_length: float

    def probe_texts(self, max_length: int) -> list[list[str]]:
        """Return one short text, several of different lengths, and one of just over `max_length` tokens."""
        words = " ".join(SENTENCES).split(" ")
        long: list[str] = []
        encode = partial(self.tokenizer.encode, add_special_tokens=False)
        while len(encode(" ".join(long))) <= max_length and len(long) < 8 * max_length:
            long += words[len(long) % len(words) :][:8]
        return [[SENTENCES[0]], list(SENTENCES[1:]), [" ".join(long)]]


def export(checkpoint: Checkpoint, *, words: bool, trust_remote_code: bool) -> ExportedTokenizer:
    """Export the tokenizer and check it against transformers. With `words`, it will be given lists of words."""
    original = load(checkpoint, words=words, trust_remote_code=trust_remote_code)
    fields = json.loads(original.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
    if "dropout" in fields["model"]:
        fields["model"]["dropout"] = None
    special = {each["id"] for each in fields["added_tokens"] if each["special"]}
    _hide_special_pieces(fields, special)
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    ours = Tokenizer.from_str(text)
    ours.encode_special_tokens = True  # The tasks load it with this setting too.

    wrapped = original(SENTENCES[0]).encodings[0]
    own = [index for index, sequence in enumerate(wrapped.sequence_ids) if sequence is not None]
    if not own:
        raise ExportError(f"the tokenizer of {checkpoint.name} gives no tokens for {SENTENCES[0]!r}")
    prefix, suffix = wrapped.ids[: own[0]], wrapped.ids[own[-1] + 1 :]
    whole = " ".join(SENTENCES)
    for sentence in (*SENTENCES, whole, f"{whole}\n{whole}"):
        expected = original(sentence.split() if words else sentence, is_split_into_words=words, verbose=False)
        if [*prefix, *_as_served(ours, sentence, words), *suffix] != expected["input_ids"]:
            raise ExportError(
                f"the exported tokenizer of {checkpoint.name} differs from transformers' on {sentence[:200]!r}"
            )
    # Some classes add special tokens of their own, past the model's last row. No text gives those.
    size = 1 + max(*prefix, *suffix, 0, *(set(ours.get_vocab().values()) - special))
    limit = original.model_max_length or float("inf")
    return ExportedTokenizer(tokenizer=ours, json=text, prefix=prefix, suffix=suffix, size=size, max_length=limit)


def _as_served(tokenizer: Tokenizer, text: str, words: bool) -> Array:
    if words:
        return np.array(tokenizer.encode(text.split(), is_pretokenized=True, add_special_tokens=False).ids)
    return TextTokenizer(tokenizer)(text, np.array([0, len(text)]))[1][:, ID]


def load(checkpoint: Checkpoint, *, words: bool, trust_remote_code: bool) -> Any:
    folder = checkpoint.folder
    if not any(any(folder.glob(pattern)) for pattern in _VOCABULARIES):
        # transformers 5 would make a tokenizer with no vocabulary.
        raise ExportError(f"{checkpoint.name} has no tokenizer: none of {', '.join(_VOCABULARIES)}")
    config = checkpoint.json("tokenizer_config.json") if (folder / "tokenizer_config.json").exists() else {}
    named = config.get("tokenizer_class") or checkpoint.json("config.json").get("tokenizer_class")
    # Unless this is set, transformers 4 warns that any large vocabulary saved by version 5 is Mistral's.
    options: dict[str, Any] = {"trust_remote_code": trust_remote_code, "fix_mistral_regex": False}
    # transformers 5 saves a list, which version 4 can't read.
    if isinstance(config.get("extra_special_tokens"), list):
        options["extra_special_tokens"] = {}
    kind: Any = transformers.AutoTokenizer
    misnamed = str(named).startswith("BertTokenizer") and (folder / "sentencepiece.bpe.model").exists()
    if "auto_map" not in config and (named in (None, "TokenizersBackend") or misnamed):
        # With no class named, transformers goes by the model, and would read XLM-R's vocabulary as BERT's.
        if (folder / "tokenizer.json").exists():
            kind = transformers.PreTrainedTokenizerFast
            if "add_prefix_space" not in config:  # transformers 4 would turn it off.
                stored = checkpoint.json("tokenizer.json").get("pre_tokenizer") or {}
                options["add_prefix_space"] = stored.get("add_prefix_space", False)
        elif (folder / "sentencepiece.bpe.model").exists():
            kind = transformers.XLMRobertaTokenizerFast
    try:
        tokenizer = kind.from_pretrained(folder, **options)
    # transformers raises many kinds of error, and `tokenizers` raises a bare Exception.
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise ExportError(f"transformers can't load the tokenizer of {checkpoint.name}: {reason}") from error
    if not getattr(tokenizer, "is_fast", False):
        name = type(tokenizer).__name__
        raise ExportError(f"{checkpoint.name} has a {name}, which gives no offsets. Save a tokenizer.json beside it")
    splitter = tokenizer.backend_tokenizer.pre_tokenizer
    # Byte-level BPE recognises a word by the space before it.
    if words and hasattr(splitter, "add_prefix_space"):
        splitter.add_prefix_space = tokenizer.add_prefix_space = True
    return tokenizer


def _hide_special_pieces(fields: dict[str, Any], special: set[int]) -> None:
    """Make the special tokens of a Unigram model unmatchable. Otherwise a text that spells `<s>` would get its id."""
    model = fields["model"]
    if model["type"] != "Unigram":
        return
    for index in special:
        if index < len(model["vocab"]):
            model["vocab"][index][0] += _UNWRITABLE
    for token in fields["added_tokens"]:
        if token["id"] in special and token["id"] < len(model["vocab"]):
            token["content"] += _UNWRITABLE
