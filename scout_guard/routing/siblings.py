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
    rf"""(?P<host> (?<=@)[\w.-]*\w | (?<=://)[\w.-]*\w )
       | (?P<address> (?<![\w.+-])[\w.+-]++(?=@) | (?<=\w)/[^\s"'<>]*[\w/] )
       | (?P<letter> [{_UNSPACED}] )
       | (?P<word> [^\W{_UNSPACED}]++ (?> (?:['’_-]|(?<=\d)[.,:/](?=\d)) [^\W{_UNSPACED}]++ )*+ )
       | \S""",
    re.VERBOSE,
)

Kind = Literal["host", "address", "number", "name", "word", "mark"]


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
        """The keys of the examples from whose template a sentence comes, if it comes from one."""
        if len(self._examples) < MIN_EXAMPLES:
            return []
        sentence = Sentence.of(text)
        keys = self._candidates(sentence)
        examples = [self._examples[key] for key in keys]
        return keys if len(keys) >= MIN_EXAMPLES and self._is_instance(sentence, examples) else []

    def _is_instance(self, sentence: Sentence, examples: Sequence[Sentence]) -> bool:
        """Whether each token stands in some example, or fills a slot as an example fills it."""
        # To leave out what all examples have, such as "not", can turn the meaning around.
        if not set.intersection(*({*each.tokens} for each in examples)) <= {*sentence.tokens}:
            return False
        unseen, fitting = set(range(len(sentence.tokens))), set[int]()
        fillings: dict[int, set[tuple[str, ...]]] = defaultdict(set)
        for example in examples:
            matcher = SequenceMatcher(None, sentence.tokens, example.tokens, autojunk=False)
            for edit, start, end, first, last in matcher.get_opcodes():
                if edit == "equal":
                    unseen.difference_update(range(start, end))
                elif edit == "replace":
                    for place in range(start, end):
                        fillings[place].add(example.filling(first, last, sentence.kinds[place]))
                    if _fills_alike(sentence.kinds[start:end], example.kinds[first:last]):
                        fitting.update(range(start, end))
            if unseen <= fitting and all(
                len(fillings[place] - {()}) >= MIN_EXAMPLES
                and sentence.tokens[place] not in self._barred()
                for place in unseen
            ):
                return True
        return False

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
    if token.lastgroup == "host":
        return "host"
    if token.lastgroup == "address":
        return "address"
    if not token.lastgroup:
        return "mark"
    if not text.isalpha() and any(map(str.isdigit, text)):
        return "number"
    return "name" if text[0].isupper() and not (len(text) > 1 and text.isupper()) else "word"
