"""Words, each over a strip that pictures its vector."""

import numpy as np

from tachygraph.formats.html.markup import escape, passage
from tachygraph.formats.showing import count
from tachygraph.results import Embeddings

LEGEND = (
    'The strip under a word <span class="word strip-key"></span> pictures its vector, averaged into eight bands: '
    "blue is below the text's mean, orange above. Similar vectors have similar strips."
)
_BANDS = 8


def draw(text: str, result: Embeddings) -> tuple[str, str]:
    pieces, at = [], 0
    for word, bands in zip(result.words, _bands(result.vectors), strict=True):
        stops = ",".join(f"var(--v{level}) 0 {(index + 1) / _BANDS:.1%}" for index, level in enumerate(bands))
        pieces.append(
            f'{escape(text[at : word.start])}<span class="word" style="--s:{stops}">{escape(word.text)}</span>'
        )
        at = word.end
    facts = [count(len(result.words), "word", "words"), count(result.vectors.shape[1], "dimension", "dimensions")]
    facts += [f"{bits:.2f} bits per character {escape(way)}" for way, bits in (result.bits_per_character or {}).items()]
    return " · ".join(facts), passage("".join(pieces) + escape(text[at:]))


def _bands(vectors: np.ndarray) -> list[list[int]]:
    """Each word's bands on a scale from 0 to 4, in standard deviations of the text."""
    if not len(vectors):
        return []
    means = np.stack([part.mean(1) for part in np.array_split(vectors, min(_BANDS, vectors.shape[1]), axis=1)], 1)
    return np.digitize((means - means.mean(0)) / (means.std(0) + 1e-12), (-1.0, -0.3, 0.3, 1.0)).tolist()
