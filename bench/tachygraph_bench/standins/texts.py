"""Seeded pseudo-Greek and pseudo-Latin, with word frequencies and document lengths like those of real corpora."""

import random
from itertools import accumulate, product

_GREEK_WORDS = "καὶ τοῦ τῆς τῶν ἐν εἰς ἀπὸ διὰ παρὰ ἔτους πυροῦ ἀρτάβας δύο δραχμῶν ἑκατόν χαίρειν … α β γ"
_LATIN_WORDS = "et in de ad cum ut est ego nomine domini anno ecclesie terram dono carta testes signum actum amen"
_LEXICON = 20_000


def greek(count: int, seed: int = 0) -> list[str]:
    """Generate `count` documents that resemble papyri: their lines are short, and most have few of them."""
    syllables = product(["", *"βγδζθκλμνξπρστφχψ", "στ", "πρ"], [*"αεηιουωάέίόῶῆ", "αι", "ου"])
    endings = ["ς", "ν", "ος", "ων", "ου", ""]
    return _documents(_GREEK_WORDS, syllables, endings, [" "] * 5 + ["\n"], 3.9, 1.1, count, seed)


def latin(count: int, seed: int = 0) -> list[str]:
    """Generate `count` documents that resemble charters, each a few hundred words of running prose."""
    syllables = product(["", *"bcdfghlmnprstvx", "qu", "pr", "st"], [*"aeiou", "ae", "en", "er", "is"])
    endings = ["s", "m", "t", "us", "um", "ibus", ""]
    return _documents(_LATIN_WORDS, syllables, endings, [" "] * 20 + [", ", ", ", ". "], 5.5, 0.6, count, seed)


def _documents(
    common: str,
    syllables: "product[tuple[str, str]]",
    endings: list[str],
    separators: list[str],
    log_words: float,
    spread: float,
    count: int,
    seed: int,
) -> list[str]:
    language = random.Random(0)  # The lexicon is the same for every seed.
    parts, lexicon = ["".join(pair) for pair in syllables], common.split()
    while len(lexicon) < _LEXICON:
        word = "".join(language.choices(parts, k=language.randint(1, 3))) + language.choice(endings)
        lexicon.append(word.capitalize() if language.random() < 0.15 else word)
    zipf = list(accumulate(1 / (rank + 2) for rank in range(len(lexicon))))
    rng, documents = random.Random(seed), []
    for _ in range(count):
        words = rng.choices(lexicon, cum_weights=zipf, k=1 + int(rng.lognormvariate(log_words, spread)))
        after = rng.choices(separators, k=len(words))
        documents.append("".join(word + gap for word, gap in zip(words, after, strict=True)).rstrip())
    return documents
