"""An upper bound on the cost of restoring a text, for which every beam stays full and every gap is longest."""

from collections import Counter
from itertools import repeat

from tachygraph.task import BYTES_PER_CHARACTER, Estimate, escaped_size
from tachygraph.tasks.restore import RestoreOptions
from tachygraph.tasks.restore.alphabet import GAP, MASK
from tachygraph.tasks.restore.sites import MAX_SEARCH

_BYTES_PER_PICK = 2048
_BYTES_PER_ROW_CHARACTER = 32


def estimate_text(text: str, options: RestoreOptions, *, context: int, classes: int) -> Estimate:
    """Estimate the cost of one text. `classes` is the number of periods and regions."""
    lacunae = [word for word in text.split() if MASK in word or GAP in word] if "[" in text else []
    shapes = Counter(zip(map(str.count, lacunae, repeat(MASK)), map(str.count, lacunae, repeat(GAP)), strict=True))
    masks, gaps = text.count(MASK), text.count(GAP)
    work, at_once, picks = len(text), 0, 0
    for (own_masks, own_gaps), count in shapes.items():
        lengths = own_gaps * options.max_gap
        lost, row = own_masks + lengths, min(context, len(text) + lengths)
        # Each round fills one letter. Without a gap, the first round has a single hypothesis.
        rounds = lost if own_gaps else lost - 1
        work += count * row * (1 + lengths + rounds * options.beam)
        width = options.beam if rounds else 1
        at_once += count * row * max(lengths, width)
        picks += count * lost * width

    # Each reading spells out its whole lacuna.
    size, readings = escaped_size([text]), options.top * len(lacunae)
    spelt = escaped_size(lacunae) + 4 * (masks + gaps * options.max_gap)
    unknown, columns = min(len(text), len(set(text)) * 3), gaps * (options.max_gap + 1)
    return Estimate(
        work=work,
        memory=BYTES_PER_CHARACTER * len(text)
        + _BYTES_PER_ROW_CHARACTER * at_once
        + _BYTES_PER_PICK * min(picks, MAX_SEARCH),
        json=size
        + (options.top + 1) * spelt
        + 48 * readings
        + 64 * (len(lacunae) + gaps + classes)
        + 300 * masks
        + 24 * columns
        + 8 * unknown
        + 256,
        html=size
        + (options.top + 2) * (spelt + 32 * (masks + gaps))
        + 144 * readings
        + 192 * (len(lacunae) + gaps + classes)
        + 80 * columns
        + 16 * unknown
        + 768,
    )
