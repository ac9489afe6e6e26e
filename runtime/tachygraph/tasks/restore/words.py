"""The word id of each character, by the rule that the exporter found in the checkpoint's collator."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tachygraph.tasks.restore.alphabet import Alphabet


@dataclass(frozen=True, kw_only=True)
class WordRule:
    """How a checkpoint divides characters into words.

    Characters are named by their vocabulary entries, and a space always ends a word.
    """

    unknown: int
    damaged: int
    """The id of a word that holds one of `damaging`."""
    damaging: Sequence[str] = ()
    breaks: Sequence[str] = ()
    """These end a word as a space does."""
    runs: bool = False
    """Neighbouring signs among `breaks` are one word."""
    own: Mapping[str, int] = field(default_factory=dict)
    """Characters with one word id wherever they stand: [SOS], the space, all `breaks`, and perhaps others."""
    leading: Sequence[str] = ()
    trailing: Sequence[str] = ()
    ignored: Sequence[str] = ()
    """These three are left out of a word before it is looked up: at its start, at its end, and anywhere."""
    stripped: int | None = None
    """The id of the characters that are left out at the ends. With None, they share the word's id."""
    whole_first: bool = False
    """A word is looked up as it stands before anything is left out."""


class _Cache(dict[str, str]):
    def __init__(self, compute: Callable[[str], str]) -> None:
        self._compute = compute

    def __missing__(self, key: str) -> str:
        value = self[key] = self._compute(key)
        return value


class Words:
    """Takes character ids and gives word ids, both as strings."""

    def __init__(self, rule: WordRule, vocabulary: Mapping[str, int], alphabet: Alphabet) -> None:
        def ids(entries: Iterable[str]) -> str:
            return "".join(alphabet.ids[entry] for entry in entries)

        self._rule, self._vocabulary, self._alphabet = rule, vocabulary, alphabet
        self._own = {alphabet.ids[entry]: chr(word) for entry, word in rule.own.items()}
        self._own_inside = self._own.keys() - set(ids(rule.breaks))
        self._damaging = set(ids(rule.damaging))
        self._leading, self._trailing = ids(rule.leading), ids(rule.trailing)
        self._spelling = alphabet.entries | dict.fromkeys(map(ord, ids(rule.ignored)), "")
        signs = re.escape(ids(entry for entry in rule.breaks if entry not in alphabet.bracketed))
        runs = f"[{signs}]{{2,}}|" if rule.runs and signs else ""
        self._breaks = re.compile(f"({runs}[{re.escape(ids([' ', *rule.breaks]))}])")

    def of(self, rows: Iterable[str]) -> str:
        """Return the word ids of rows that begin with [SOS], end to end."""
        space, cached = self._alphabet.space, _Cache(self._stretch).__getitem__
        start, join = self._own[self._alphabet.start], self._own[space].join
        return "".join([start + join(map(cached, row[1:].split(space))) for row in rows])

    def _stretch(self, ids: str) -> str:
        pieces = self._breaks.split(ids)
        if len(pieces) == 1:
            return self._word(ids)
        pieces[::2] = map(self._word, pieces[::2])
        pieces[1::2] = [self._own.get(signs) or self._find(signs, signs) * len(signs) for signs in pieces[1::2]]
        return "".join(pieces)

    def _word(self, ids: str) -> str:
        rule = self._rule
        if self._damaging.isdisjoint(ids):
            rest = ids.lstrip(self._leading)
            core = rest.rstrip(self._trailing)
            words = self._find(ids, core) * len(ids)
            if rule.stripped is not None:
                edge = chr(rule.stripped)
                words = edge * (len(ids) - len(rest)) + words[: len(core)] + edge * (len(rest) - len(core))
        else:
            words = chr(rule.damaged) * len(ids)
        if self._own_inside.isdisjoint(ids):
            return words
        return "".join(map(self._own.get, ids, words))

    def _find(self, whole: str, core: str) -> str:
        word = self._vocabulary.get(core.translate(self._spelling), self._rule.unknown)
        return chr(self._vocabulary.get(self._alphabet.decode(whole), word) if self._rule.whole_first else word)
