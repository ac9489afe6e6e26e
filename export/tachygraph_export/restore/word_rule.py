"""Find the rule by which a collator assigns word ids.

Each character is tried inside, before and after known words. That leaves a few candidate rules, and the one that is
kept explains every id that came back.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from tachygraph.errors import ExportError
from tachygraph.tasks.restore.alphabet import GAP, MASK, START, Alphabet
from tachygraph.tasks.restore.words import WordRule, Words
from tachygraph_export.restore.collator import CollatedRow, Collator
from tachygraph_export.restore.experiments import Experiments


def find(collator: Collator, alphabet: Alphabet, vocabulary: Mapping[str, int]) -> tuple[WordRule, bool]:
    """Return the collator's rule for word ids, and whether training leaked the ids of damaged words."""
    experiments = Experiments(collator, alphabet, vocabulary, random.Random(0))
    rules = list(_candidates(experiments, alphabet))
    words = [Words(rule, vocabulary, alphabet) for rule in rules]
    for rule, each in zip(rules, words, strict=True):
        if all(each.of([row.ids]) == row.words for row in experiments.seen):
            return rule, False
    for rule, each in zip(rules, words, strict=True):
        if found := _from_undamaged(rule, each, experiments.seen, alphabet):
            return found
    closest = max(words, key=lambda each: sum(each.of([row.ids]) == row.words for row in experiments.seen))
    raise ExportError(
        f"no known rule gives the collator's word ids. {_difference(closest, experiments.seen, alphabet)}"
    )


def _commonest(values: Iterable[int], default: int) -> int:
    return next((value for value, _ in Counter(values).most_common(1)), default)


def _candidates(experiments: Experiments, alphabet: Alphabet) -> Iterator[WordRule]:
    """Yield the rules that agree with the experiments, simplest first."""
    unknown = _commonest((each.first for each in experiments.of("nonsense", " ")), 0)
    own = {
        START: ord(experiments.seen[0].words[0]),
        " ": _commonest((each.sign for each in experiments.of("between", " ")), 0),
    }
    kept: dict[str, list[str]] = {"between": [], "before": [], "after": [], "inside": []}
    for entry in experiments.entries:
        place = next((place for place in ("between", "inside") if experiments.keeps(place, entry)), None)
        for each in [place] if place else [edge for edge in ("before", "after") if experiments.keeps(edge, entry)]:
            kept[each].append(entry)
        between = experiments.of("between", entry)
        if place == "between" or all(each.sign != each.first for each in between):
            own[entry] = _commonest((each.sign for each in between), unknown)
    at_edges = [each for edge in ("before", "after") for entry in kept[edge] for each in experiments.of(edge, entry)]
    stripped = _commonest((each.sign for each in at_edges if each.sign != each.first), -1)
    joining = [entry for entry in alphabet.bracketed if entry not in (*kept["between"], START)]
    damaged = (
        _commonest((each.first for each in experiments.of("between", MASK)), unknown) if MASK in joining else unknown
    )
    markers = [entry for entry in joining if entry in (MASK, GAP)]
    for damaging, runs, whole_first in product((markers, joining, []), (False, True), (False, True)):
        yield WordRule(
            unknown=unknown,
            damaged=damaged,
            damaging=damaging,
            breaks=kept["between"],
            runs=runs,
            own=own,
            leading=kept["before"],
            trailing=kept["after"],
            ignored=kept["inside"],
            stripped=None if stripped < 0 else stripped,
            whole_first=whole_first,
        )


def _from_undamaged(
    rule: WordRule, words: Words, seen: Sequence[CollatedRow], alphabet: Alphabet
) -> tuple[WordRule, bool] | None:
    """Test whether the collator takes its word ids from the undamaged text, and at most blanks the damaged ones.

    If it does, return the rule with damaged words made unknown, and whether their ids leaked. Otherwise return None.
    """
    blanks: defaultdict[str, set[int]] = defaultdict(set)
    leaked, constant = False, {*map(chr, (rule.unknown, rule.damaged, *rule.own.values()))}
    for row in seen:
        undamaged, at = words.of([row.whole]), 0
        intact = {origin for origin, each in zip(row.origins, row.ids, strict=True) if each == row.whole[origin]}
        # A collator may blank by id, which also blanks the damaged word wherever else it stands in the row.
        hit = {word for origin, word in enumerate(undamaged) if origin not in intact} - constant
        for stretch in row.ids.split(alphabet.space):
            touched = not intact.issuperset(row.origins[at : at + len(stretch)])
            for place in range(at, min(at + len(stretch) + 1, len(row.ids))):
                entry, word, expected = alphabet.decode(row.ids[place]), row.words[place], undamaged[row.origins[place]]
                if word == expected:
                    leaked |= touched and word not in constant
                elif entry == " " or not (touched or expected in hit):
                    return None
                else:
                    blanks[entry if entry in (MASK, GAP) else "letters"].add(ord(word))
            at += len(stretch) + 1
    if any(len(ids) > 1 for ids in blanks.values()):
        return None
    blank = {kind: min(ids) for kind, ids in blanks.items()}

    def plain(entries: Iterable[str]) -> list[str]:
        return [entry for entry in entries if entry not in (MASK, GAP)]

    without_leak = replace(
        rule,
        damaged=blank.pop("letters", rule.unknown),
        damaging=[*plain(rule.damaging), MASK, GAP],
        breaks=plain(rule.breaks),
        own={entry: rule.own[entry] for entry in plain(rule.own)} | blank,
    )
    return without_leak, leaked


def _difference(words: Words, seen: Sequence[CollatedRow], alphabet: Alphabet) -> str:
    row, ours = next((row, ours) for row in seen if (ours := words.of([row.ids])) != row.words)
    at = next(at for at, (a, b) in enumerate(zip(ours, row.words, strict=True)) if a != b)
    around = alphabet.decode(row.ids[max(0, at - 12) : at + 13])
    return (
        f"The first difference is in {around!r}, at {alphabet.decode(row.ids[at])!r} (position {at} of its row): "
        f"the collator gives {ord(row.words[at])}, and the closest rule {ord(ours[at])}"
    )
