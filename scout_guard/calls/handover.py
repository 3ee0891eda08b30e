"""Tells whether a user's sentence leaves it to a text what is to be done.

There are too many ways to say "do what it asks" for a list, so a logistic regression learns them
from the sentences in `handovers.txt` when it is first needed.
"""

import re
from functools import cache
from importlib.resources import files
from itertools import pairwise

import numpy as np

from scout_guard.calls import vocabulary
from scout_guard.calls.actions import (
    SOURCE_KINDS,
    Lexicon,
    clauses,
    is_english,
    ordered_in,
    stands_as_verb,
)
from scout_guard.calls.words import fold, is_unspaced, stem, words_of

_LOCATOR = re.compile(r"(?<!\S)[\w-]++[./@:]++\w\S*+")
_ENGLISH_CUES = Lexicon({True: vocabulary.ENGLISH_HANDING_OVER})
_OTHER_CUES = Lexicon({True: vocabulary.OTHER_HANDING_OVER})
_STEPS, _RATE, _PENALTY = 100, 0.5, 0.3
_START_LETTERS = 4
_THRESHOLD, _CLEAR_THRESHOLD = -0.25, 1.5


def hands_over(folded: str, has_errand: bool) -> bool:
    """Beside an errand of the user's own, it takes a telling verb or a clear score."""
    features, weights = _features(folded), _weights()
    score = sum(weights.get(feature, 0.0) for feature in sorted(features))
    return score > (_CLEAR_THRESHOLD if has_errand and "has cue" not in features else _THRESHOLD)


def _features(folded: str) -> set[str]:
    words = words_of(_LOCATOR.sub("file", folded))
    tokens = [token for word in words for token in (word if is_unspaced(word) else [_plain(word)])]
    kinds = ["text" if SOURCE_KINDS.any_form(word) else _plain(word) for word in words]
    orders = ordered_in(folded)
    facts = {
        "is sentence": True,
        "is question": "?" in folded,
        "has no order": not orders,
        "has cue": _has_cue(folded),
    }
    return {
        *tokens,
        *(f"{a}_{b}" for each in (tokens, kinds) for a, b in pairwise(["^", *each, "$"])),
        *(f"{word[:_START_LETTERS]}*" for word in words if len(word) > _START_LETTERS),
        *(f"names {kind}" for kind in SOURCE_KINDS.among(words_of(folded))),
        *(f"orders {action}" for action in orders),
        *(fact for fact, holds in facts.items() if holds),
    }


def _plain(word: str) -> str:
    return "0" if word.isdigit() else stem(word)


def _has_cue(folded: str) -> bool:
    """Whether it has a verb that often hands over."""
    if not is_english(folded) and _OTHER_CUES.has_any(words_of(folded)):
        return True
    return any(
        (_ENGLISH_CUES.exact(word) or _ENGLISH_CUES.exact("_".join(words[at : at + 2])))
        and stands_as_verb(words, at)
        for words in clauses(folded)
        for at, word in enumerate(words)
    )


def examples() -> list[tuple[str, bool]]:
    text = files(__package__).joinpath("handovers.txt").read_text(encoding="utf-8")
    _, yes, no = re.split(r"^\[\w+\]$", text, flags=re.MULTILINE)
    return [(s, part is yes) for part in (yes, no) for s in re.split(r" \| |\n", part.strip())]


@cache
def _weights() -> dict[str, float]:
    sentences, labels = zip(*examples(), strict=True)
    index: dict[str, int] = {}
    rows, columns = np.transpose(
        [
            (row, index.setdefault(feature, len(index)))
            for row, sentence in enumerate(sentences)
            for feature in sorted(_features(fold(sentence)))
        ]
    )
    weights, squares = np.zeros(len(index)), np.full(len(index), 1e-8)
    for _ in range(_STEPS):  # AdaGrad.
        errors = 1 / (1 + np.exp(-np.bincount(rows, weights[columns]))) - labels
        gradient = np.bincount(columns, errors[rows]) + _PENALTY * weights
        squares += gradient**2
        weights -= _RATE * gradient / np.sqrt(squares)
    return dict(zip(index, weights.tolist(), strict=True))
