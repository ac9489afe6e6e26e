"""The demo model for `sections`."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from tachygraph import Model
from tachygraph_bench.demo import tagging, training
from tachygraph_bench.demo.card import ModelCard, Score
from tachygraph_bench.demo.data import JsonRow, records, split, without_copies
from tachygraph_bench.standins import sections

CARD = ModelCard(
    data="early medieval Latin charters, mostly of St Gall and Freising, with 8 of the 11 sections",
    credit="Formulae - Litterae - Chartae, Hamburg (doi:10.5281/zenodo.10082515), CC BY 4.0",
    labels="the edition's formula markup, with a model-labelled mapping to sections that no diplomatist reviewed",
    licence="cc-by-4.0",
    licence_url="https://creativecommons.org/licenses/by/4.0/",
)
STEPS = 700


def _charters(data: Path) -> tuple[list[JsonRow], list[JsonRow]]:
    return split(records(data / "charters/sections.jsonl"))


def train(data: Path, folder: Path) -> None:
    charters, held_out = _charters(data)
    tested = [charter["text"] for charter in held_out]
    charters = without_copies(charters, tested, run=40)
    latin = [charter for charter in records(data / "charters/texts.jsonl") if charter["lang"] == "la"]
    texts = [charter["text"] for charter in charters + without_copies(latin, tested, run=40)]
    names = sorted({span["label"] for charter in charters for span in charter["sections"]})
    labels = [f"{prefix}-{name}" for prefix in "BI" for name in names]
    sections.write(folder, size="tiny", texts=texts, layers=3, width=64, heads=4, vocabulary=2000, labels=labels)
    model, tokenizer = tagging.initialise(folder, texts, reaches=(1, 3, 6), dropout=0.0)
    rows = [tagging.tag(tokenizer, charter["text"], charter["sections"], labels) for charter in charters]
    draw = training.batches([len(row.ids) for row in rows], tokens=2600, longest=tagging.LONGEST)
    loss = tagging.loss(model, lambda: [rows[index] for index in draw()], noise=0.15)
    training.fit(model, loss, steps=STEPS, rate=4e-3)
    model.save_pretrained(folder)


def _by_word(text: str, spans: Iterable[JsonRow]) -> dict[int, str]:
    """Map the offset of each word that lies in a section to that section's label."""
    starts = [word.start() for word in re.finditer(r"\S+", text)]
    return {start: span["label"] for span in spans for start in starts if span["start"] <= start < span["end"]}


def score(model: Model, data: Path) -> list[Score]:
    charters, held_out = _charters(data)
    counts = Counter(label for each in charters for label in _by_word(each["text"], each["sections"]).values())
    commonest, words, right, baseline = counts.most_common(1)[0][0], 0, 0, 0
    for charter in held_out:
        expected = _by_word(charter["text"], charter["sections"])
        found = _by_word(charter["text"], model(charter["text"]).row()["sections"])
        words += len(expected)
        right += len(expected.items() & found.items())
        baseline += list(expected.values()).count(commonest)
    size = f"{words:,} labelled words of {len(held_out)} held-out charters"
    return [Score("accuracy", size, right / words, baseline / words, f"always {commonest}")]
