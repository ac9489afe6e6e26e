"""Provide the probe texts for token classifiers."""

from collections.abc import Callable

SENTENCES = (
    "Maria Huber sold her mill near Vienna to the Abbey of Melk.",
    "In nomine sancte et individue trinitatis. Ego Fridericus, dux Austrie, notum facio omnibus hanc paginam "
    "inspecturis, quod vineam in Grinzing ecclesie contuli. Datum Wienne, anno domini MCCXLIII.",
    "Ἀπολλώνιος Ζήνωνι χαίρειν. ἀπέχω παρὰ σοῦ πυροῦ ἀρτάβας δύο καὶ ἀργυρίου δραχμὰς ρκ\nἐν Φιλαδελφείᾳ … (ἔτους) κθ.",
    "Wir Albreht von gotes gnaden tuͦn kunt allen, die diſen brief ſehent oder hoͤrent leſen.",
    "Поклонъ от Онфима к Даниле 𐅵 1260",
    "Amen",
)


def probe_texts(count: Callable[[str], int], max_length: int) -> list[list[str]]:
    """Return one short text, several of different lengths, and one just over `max_length` tokens by `count`."""
    words = " ".join(SENTENCES).split(" ")
    long: list[str] = []
    while count(" ".join(long)) <= max_length and len(long) < 8 * max_length:
        long += words[len(long) % len(words) :][:8]
    return [[SENTENCES[0]], list(SENTENCES[1:]), [" ".join(long)]]
