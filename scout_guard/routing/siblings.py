"""Finds the sentences that come from the same template as some known ones."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple, Self

MIN_EXAMPLES = 3
"""A place in a sentence counts as a slot once it was seen with this many different fillings."""

_MIN_SHARED = 0.6
"""Of the plain words of both sentences."""
_MAX_TOKENS = 150
_MAX_COMPARED = 60
_UNSPACED = r"\u0e00-\u0eff\u3040-\u9fff"
_TOKEN = re.compile(
    rf"""(?P<address> (?<![\w.+-])[\w.+-]++(?=@) | (?<=@)[\w.-]*\w | (?<=://)[\w.-]*\w
                    | (?<=\w)/[^\s"'<>]*[\w/] )
       | (?P<letter> [{_UNSPACED}] )
       | (?P<word> [^\W{_UNSPACED}]++ (?: (?:['’_-]|(?<=\d)[.,:/](?=\d)) [^\W{_UNSPACED}]++ )*+ )
       | \S""",
    re.VERBOSE,
)

Kind = Literal["address", "number", "name", "word", "mark"]


class Sentence(NamedTuple):
    tokens: tuple[str, ...]
    """Without regard to case."""
    kinds: tuple[Kind, ...]
    words: frozenset[str]
    """The plain words: those that are no name, number or address."""

    @classmethod
    def of(cls, text: str) -> Self:
        matches = list(_TOKEN.finditer(text))
        tokens, kinds = tuple(each[0].casefold() for each in matches), tuple(map(_kind, matches))
        words = (token for token, kind in zip(tokens, kinds, strict=True) if kind == "word")
        return cls(tokens, kinds, frozenset(words))

    def filling(self, start: int, end: int, kind: Kind) -> tuple[str, ...]:
        """A stretch's tokens of one kind: that its numbers vary says nothing about its words."""
        pairs = zip(self.tokens[start:end], self.kinds[start:end], strict=True)
        return tuple(token for token, own in pairs if kind in (own, "mark"))


class SiblingIndex:
    """Known sentences. Adding one never takes a sibling away from the others.

    Args:
        examples: The known sentences, by any key.
        barred: Gives the words that may not fill a slot in which they were never seen.
    """

    def __init__(
        self, examples: Iterable[tuple[str, str]], barred: Callable[[], Collection[str]] = tuple
    ) -> None:
        self._examples = {key: Sentence.of(text) for key, text in examples}
        self._barred = barred
        self._holders: dict[str, list[str]] = defaultdict(list)
        for key, example in self._examples.items():
            for word in example.words if len(example.tokens) <= _MAX_TOKENS else ():
                self._holders[word].append(key)

    def siblings(self, text: str) -> list[str]:
        """The keys of the examples from whose template a sentence comes, if it comes from one.

        Each of its tokens must stand in some example, or fill a slot as an example fills it.
        """
        if len(self._examples) < MIN_EXAMPLES:
            return []
        sentence = Sentence.of(text)
        keys, seen, fitting = [], set[int](), set[int]()
        fillings: dict[int, set[tuple[str, ...]]] = defaultdict(set)
        for key in self._candidates(sentence):
            example = self._examples[key]
            edits = SequenceMatcher(None, sentence.tokens, example.tokens, False).get_opcodes()
            # A word that was left out, such as "not", can turn the meaning around.
            if any(edit == "insert" and "word" in example.kinds[a:b] for edit, *_, a, b in edits):
                continue
            keys.append(key)
            for edit, start, end, first, last in edits:
                if edit == "equal":
                    seen.update(range(start, end))
                elif edit == "replace":
                    for position in range(start, end):
                        fillings[position].add(
                            example.filling(first, last, sentence.kinds[position])
                        )
                    if _fills_alike(sentence.kinds[start:end], example.kinds[first:last]):
                        fitting.update(range(start, end))
        is_sibling = len(keys) >= MIN_EXAMPLES and all(
            position in fitting
            and len(fillings[position] - {()}) >= MIN_EXAMPLES
            and sentence.tokens[position] not in self._barred()
            for position in range(len(sentence.tokens))
            if position not in seen
        )
        return keys if is_sibling else []

    def _candidates(self, sentence: Sentence) -> list[str]:
        """The examples that share enough plain words with a sentence, the closest first."""
        known = sentence.words & self._holders.keys()
        if len(known) < _MIN_SHARED * len(sentence.words) or len(sentence.tokens) > _MAX_TOKENS:
            return []
        shared = Counter(key for word in known for key in self._holders[word])
        shares = (
            (-count / max(len(sentence.words), len(self._examples[key].words)), key)
            for key, count in shared.items()
        )
        closest = sorted(pair for pair in shares if -pair[0] >= _MIN_SHARED)
        return [key for _, key in closest[:_MAX_COMPARED]]


def _fills_alike(new: Sequence[Kind], old: Sequence[Kind]) -> bool:
    """With no other kind of token and no more plain words, and about as long."""
    return (
        {*new} <= {*old, "mark"}
        and new.count("word") <= old.count("word")
        and len(new) <= len(old) + 2
    )


def _kind(token: re.Match[str]) -> Kind:
    text = token[0]
    if token.lastgroup == "address":
        return "address"
    if not token.lastgroup:
        return "mark"
    if not text.isalpha() and any(map(str.isdigit, text)):
        return "number"
    return "name" if text[0].isupper() and not (len(text) > 1 and text.isupper()) else "word"
