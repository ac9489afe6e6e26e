"""Feed synthetic text to the collator, and record the word ids that it gives to the parts that it leaves undamaged."""

import random
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tachygraph.errors import ExportError
from tachygraph.tasks.restore.alphabet import START, Alphabet
from tachygraph_export.restore.collator import CollatedRow, Collator

_COPIES = 2
_ROUNDS = 60
_ROW_IDS = 100


class Observation(NamedTuple):
    """An observation has the word ids that the collator gave to the first letter and to the character under test."""

    first: int
    sign: int
    kept: bool
    """This is true if the known words around the character kept their own ids."""


class _Experiment(NamedTuple):
    place: str
    entry: str
    ids: str
    sign: int
    expected: dict[int, int]
    """This maps positions to their expected word ids. The first entry is for the first letter."""


class Experiments:
    """The experiments put each entry of the alphabet between, before, after and inside known words."""

    def __init__(
        self, collator: Collator, alphabet: Alphabet, vocabulary: Mapping[str, int], rng: random.Random
    ) -> None:
        self._collator, self._alphabet, self._vocabulary, self._rng = collator, alphabet, vocabulary, rng
        self.entries = [entry for entry in alphabet.ids if entry not in (START, "[PAD]") and not entry.isspace()]
        self.seen: list[CollatedRow] = []
        self._observations: defaultdict[tuple[str, str], list[Observation]] = defaultdict(list)
        self._spelt = [word for word in vocabulary if word and all(each in self.entries for each in word)]
        plain = [word for word in self._spelt if {unicodedata.category(each) for each in word} <= {"Ll", "Lo"}]
        self._plain = [word for word in plain if 2 <= len(word) <= 12][:5000]
        if len(self._plain) < 2:
            raise ExportError("word_vocab.json has too few words that char_vocab.json can spell")
        wanted = [(place, entry) for place in ("between", "before", "after", "inside") for entry in self.entries]
        wanted += [("between", " "), ("nonsense", " ")]
        for _ in range(_ROUNDS):
            if not (missing := [key for key in wanted if len(self._observations[key]) < _COPIES]):
                break
            self._run([self._experiment(*key) for key in missing for _ in range(_COPIES)])
        else:
            raise ExportError(
                "the collator's rows can't be matched with its input: each should be [SOS], then the same "
                "characters with some masked and at most one run replaced by [#]"
            )
        self._run([_Experiment("", "", ids, 0, {}) for ids in self._mixed()])

    def of(self, place: str, entry: str) -> list[Observation]:
        """Return the observations of `entry` in one of the places: "between", "before", "after" or "inside"."""
        return self._observations[place, entry]

    def keeps(self, place: str, entry: str) -> bool:
        return any(each.kept for each in self.of(place, entry))

    def _ids(self, word: str) -> str:
        return "".join(self._alphabet.ids[each] for each in word)

    def _experiment(self, place: str, entry: str) -> _Experiment:
        one, other = self._rng.sample(self._plain, 2)
        while place == "nonsense" and (one := one + other) in self._vocabulary:
            pass
        a, b, sign, word = self._ids(one), self._ids(other), self._alphabet.ids[entry], self._vocabulary.get(one, -1)
        ids, at, expected = {
            "between": (a + sign + b, len(a), {0: word, len(a) + len(b): self._vocabulary[other]}),
            "before": (sign + a, 0, {1: word}),
            "after": (a + sign, len(a), {0: word}),
            "inside": (a[:1] + sign + a[1:], 1, {0: word, len(a): word}),
            "nonsense": (a, 0, {0: word}),
        }[place]
        return _Experiment(place, entry, ids, at, expected)

    def _mixed(self) -> Iterator[str]:
        """Yield text on which to test the candidate rules.

        It has words that hold each character, each character alone, and runs of signs and markers.
        """
        rng, alphabet = self._rng, self._alphabet
        signs = [alphabet.ids[entry] for entry in self.entries if not entry.isalpha()]
        for entry in self.entries:
            yield from [alphabet.ids[entry]] * 2
            yield from map(self._ids, [word for word in self._spelt if entry in word][:3] if len(entry) == 1 else ())
        odd = [word for word in self._spelt if not word.isalpha()]
        yield from map(self._ids, rng.sample(odd, min(200, len(odd))))
        for _ in range(400):
            pools = [signs, [alphabet.mask, alphabet.gap], [self._ids(word) for word in rng.sample(self._plain, 2)]]
            yield "".join(rng.choice(pool) for pool in rng.choices(pools, (2, 1, 2), k=rng.randint(1, 4)))

    def _run(self, experiments: list[_Experiment]) -> None:
        self._rng.shuffle(experiments)
        space, rows = self._alphabet.space, {}
        while experiments:
            row, placed = "", []
            while experiments and len(row) < _ROW_IDS:
                placed.append((len(row) + 1, experiments.pop()))
                row += placed[-1][1].ids + space
            rows[row[:-1]] = placed
        for seen in self._collator.observe(list(rows)):
            self.seen.append(seen)
            whole = {origin: at for at, origin in enumerate(seen.origins) if seen.ids[at] == seen.whole[origin]}
            for start, experiment in rows[seen.whole[1:]]:
                around = range(start - 1, min(start + len(experiment.ids) + 1, len(seen.whole)))
                if experiment.expected and all(origin in whole for origin in around):
                    words = [ord(each) for each in seen.words[whole[start] :][: len(experiment.ids)]]
                    kept = all(words[at] == word for at, word in experiment.expected.items())
                    observation = Observation(words[next(iter(experiment.expected))], words[experiment.sign], kept)
                    self._observations[experiment.place, experiment.entry].append(observation)
