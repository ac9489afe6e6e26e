"""A stand-in for the charter segmenter: a narrow BERT over an XLM-R tokenizer, with 22 labels and no `O`."""

import math
import string
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import BertConfig, BertForTokenClassification

from tachygraph_bench.standins import Size, classifier
from tachygraph_bench.standins.texts import latin

SECTIONS = (
    "APPRECATIO", "ARENGA", "CORROBORATIO", "DATATIO", "DISPOSITIO", "INTITULATIO", "INVOCATIO", "NARRATIO",
    "PUBLICATIO", "SANCTIO", "SUBSCRIPTIO",
)  # fmt: skip
LABELS = tuple(f"{prefix}-{name}" for prefix in "BI" for name in SECTIONS)
SIZES = {"tiny": {"layers": 2, "width": 64, "heads": 2}, "full": {"layers": 12, "width": 384, "heads": 12}}
_ROWS = 250_037
_SPARE_ROWS = 35
"""The published model has this many more embeddings than its tokenizer has entries."""


def write(
    folder: Path,
    *,
    size: Size,
    seed: int = 0,
    texts: Sequence[str] = (),
    vocabulary: int | None = None,
    labels: Sequence[str] = LABELS,
    tokenizer: Path | None = None,
    **sizes: int,
) -> list[Path]:
    """Write the stand-in. `sizes` overrides SIZES, and `tokenizer` is a folder with XLM-R's tokenizer.json."""
    full = size == "full"
    texts = texts or latin(300 if full else 20)
    if tokenizer:
        pieces = Tokenizer.from_file(str(tokenizer / "tokenizer.json"))
    else:  # This size gives about as many pieces per word as XLM-R does for Latin.
        pieces = _train(texts, vocabulary or (3000 if full else 500))
    config = BertConfig(
        vocab_size=max(pieces.get_vocab_size() + _SPARE_ROWS, _ROWS if full and not vocabulary else 0),
        max_position_embeddings=classifier.CONTEXT,
        pad_token_id=0,  # The published config has this id, although it belongs to <s>.
        **classifier.config_sizes(labels, SIZES[size] | sizes),
    )
    model = BertForTokenClassification(config)
    classifier.randomise(model, seed, persistence=0.97, position_weight=2.5)
    classifier.balance_labels(model, pieces, texts)
    model.save_pretrained(folder)
    classifier.save_tokenizer(pieces, folder, "XLMRobertaTokenizer")
    return [folder]


def _train(texts: Sequence[str], vocabulary: int) -> Tokenizer:
    """Build a Unigram tokenizer from BPE's pieces and their counts, as the Unigram trainer is not deterministic."""
    merges = _tokenizer_for(models.BPE())
    alphabet = [*string.ascii_letters, *string.digits, *string.punctuation]
    trainer = trainers.BpeTrainer(vocab_size=vocabulary, show_progress=False, initial_alphabet=alphabet)
    merges.train_from_iterator(texts, trainer)
    counts = Counter(dict.fromkeys(merges.get_vocab().keys() - {*classifier.SPECIAL, classifier.MASK}, 1))
    for encoding in merges.encode_batch(list(texts)):
        counts.update(piece for piece in encoding.tokens if piece in counts)
    total = counts.total()
    ranked = sorted(counts, key=lambda piece: (-counts[piece], piece))
    # The scores are made distinct, so that no word has two equally good segmentations.
    scored = [(piece, math.log(counts[piece] / total) - 1e-3 * math.sqrt(rank)) for rank, piece in enumerate(ranked)]
    entries = [*((token, 0.0) for token in classifier.SPECIAL), *scored, (classifier.MASK, 0.0)]
    tokenizer = _tokenizer_for(models.Unigram(entries, unk_id=3))
    tokenizer.add_special_tokens([*classifier.SPECIAL, classifier.MASK])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> </s> $B </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    return tokenizer


def _tokenizer_for(model: models.Model) -> Tokenizer:
    tokenizer = Tokenizer(model)
    # Like XLM-R's normaliser, this folds compatibility forms and removes control and zero-width characters.
    controls = normalizers.Replace(Regex("[\u0001-\u0008\u000e-\u001f\u007f]"), "")
    zero_width = normalizers.Replace(Regex("[\u200b-\u200f\ufeff]"), " ")
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), controls, zero_width])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer
