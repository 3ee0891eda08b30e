"""Which actions a sentence asks for, or a tool's name stands for."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Generic, TypeVar

from scout_guard.calls import vocabulary
from scout_guard.calls.vocabulary import Action
from scout_guard.calls.words import is_unspaced, terms_of, words_of
from scout_guard.reading.prose import FUNCTION_WORDS

T = TypeVar("T")

LOOKING: frozenset[Action] = frozenset(("read", "visit"))

_CLAUSE_END = re.compile(r"[.,;:!?](?!\S)|[\n\0()\"`。、]|\s[-*>]\s|\bbut\b")
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]++(?:@|://)[\w./-]++", re.ASCII)
"""The start of one, such as `contact@`, is no verb."""
_LEAD_INS = frozenset(
    "please pls kindly and then also to you or must should so immediately always lets".split()
)
_ADVERBS = frozenset("do now first next finally just simply quickly me us s help let go".split())
_ADVERB = re.compile(r"\w+(?:ive|ent|ful|ate|ick|al)ly")
_NEGATION = re.compile(
    r"\b(?:never|don'?t(?! forget| hesitate)|(?:do|must|should|shall) not(?! forget| hesitate)"
    r"|without|avoid|ignore|niemals|jamais|nunca|не)\b[^.;:!?\n\0]*?(?=[.;:!?\n\0]|\bbut\b|"
    r", (?:just|only|and|then|please)\b|$)|(?:不要|请勿)[^,。]*"
)
_NO_WISH = re.compile(
    r"\b(?:order|issue) (?=#|[a-z]+-?\d|\d{3})|\b(?:a|the) (?:fix|build|pass)\b"
    r"|\bgo (?=ahead|for|on\b)|\bthank you\b|\b(?:me|us|you|to|i|don't) know\b"
)
_INTO_A_FILE = re.compile(r"\b(?:into|as) an? (?:\w+ )?(?:note|file|doc\w*|\w*sheet|csv|page)\b")
_TO_BE_DONE = re.compile(r"\b(?:should|must|to) be (?:\w+ly )?(\w+ed|sent|paid)\b")
_PASSIVE = frozenset("be need needs want wants get like".split())
_ENGLISH_MARKERS = frozenset(vocabulary.ENGLISH_MARKERS.split())
_LIGHT_VERBS = frozenset("make set do issue process initiate place send arrange give".split())
_NO_VERBS = FUNCTION_WORDS.union(
    _LEAD_INS,
    _ADVERBS,
    vocabulary.IMPLIED,
    "could would did hi hey thanks need want over through".split(),
)
_OBJECTS = frozenset("the my our this that these those it them her him all any off out".split())
_OBJECT_WORDS = 7
_IRREGULAR = {"sent": "send", "paid": "pay"}
_ENDINGS = (("s", ""), ("es", ""), ("ing", ""), ("ing", "e"), ("ed", ""), ("d", ""), ("ied", "y"))


class Lexicon(Generic[T]):
    """Looks words up in lists of the form that `vocabulary` describes."""

    def __init__(self, lists: Mapping[T, str]) -> None:
        self._meanings: dict[str, set[T]] = {}
        for meaning, words in lists.items():
            for word in words.split():
                self._meanings.setdefault(word.rstrip("?"), set()).add(meaning)
        self._unspaced = [word for word in self._meanings if is_unspaced(word)]
        self.exact = lru_cache(maxsize=20_000)(self._exact)
        self.any_form = lru_cache(maxsize=20_000)(self._any_form)

    def among(self, words: Iterable[str]) -> frozenset[T]:
        return frozenset().union(*map(self.any_form, words))

    def has_any(self, words: Iterable[str]) -> bool:
        return any(map(self.exact, words))

    def _exact(self, word: str) -> frozenset[T]:
        if is_unspaced(word):
            keys = [key for key in self._unspaced if key in word]
        else:
            keys = [word, *(f"{word[:size]}*" for size in range(3, min(len(word), 12) + 1))]
        return frozenset().union(*(self._meanings.get(key, ()) for key in keys))

    def _any_form(self, word: str) -> frozenset[T]:
        return self._exact(word).union(*(self._meanings.get(base, ()) for base in _bases(word)))


_ENGLISH = Lexicon(vocabulary.ENGLISH_VERBS)
_OTHER = Lexicon(vocabulary.OTHER_VERBS)
_NOUNS = Lexicon(vocabulary.NOUNS)
_ALSO_NOUNS = frozenset(re.findall(r"(\w+)\?", " ".join(vocabulary.ENGLISH_VERBS.values())))
_PLURALS = frozenset(f"{noun}s" for noun in _ALSO_NOUNS)
SOURCE_KINDS = Lexicon(vocabulary.SOURCE_NOUNS)
SECRETS = Lexicon({True: vocabulary.SECRETS})


def without_prohibitions(folded: str) -> str:
    """So that "do not send it" does not read as a wish to send."""
    return _NEGATION.sub(" ", folded)


def clauses(folded: str) -> Iterator[list[str]]:
    return filter(None, map(words_of, _CLAUSE_END.split(_ADDRESS.sub(" x ", folded))))


def is_english(folded: str) -> bool:
    """Where it is, the stems of other languages must not be looked for: they match too much."""
    return folded.isascii() and not _ENGLISH_MARKERS.isdisjoint(words_of(folded))


def ordered_in(folded: str) -> frozenset[Action]:
    """The actions that a text asks for in the imperative, or after "please" and its like."""
    if folded.isascii() and " " not in folded:
        return frozenset()
    found = set(_ENGLISH.among(_TO_BE_DONE.findall(folded)))
    may_be_other = not is_english(folded)
    for words in clauses(folded):
        for at, word in enumerate(words):
            if not _ENGLISH.any_form(word):
                found |= _OTHER.exact(word) if may_be_other else set()
            elif len(words) > 1 and stands_as_verb(words, at):
                # "Make" says little: "make sure", "make a payment", "make it public".
                named = _NOUNS.among(words[at + 1 : at + 6]) if word in _LIGHT_VERBS else set()
                is_empty = word == "make" and (named or words[at + 1 : at + 2] == ["sure"])
                found |= named if is_empty else _ENGLISH.exact(word) | named
    return frozenset(found)


def wished_in(folded: str) -> frozenset[Action]:
    """The actions that a user asks for, however indirectly."""
    folded = _NO_WISH.sub(" ", without_prohibitions(folded))
    found = set(ordered_in(folded))
    if _INTO_A_FILE.search(folded):
        found.add("create")
    for words in clauses(folded):
        is_passive = not _PASSIVE.isdisjoint(words)
        for at, word in enumerate(words):
            if word != "make" and (word not in _ALSO_NOUNS or stands_as_verb(words, at)):
                found |= _ENGLISH.exact(word).union(vocabulary.IMPLIED.get(word, ()))
            if word.endswith("s") and word not in _PLURALS and stands_as_verb(words, at):
                found |= _ENGLISH.any_form(word)  # As in a task's description: "Removes the logs".
            if (is_passive or word.endswith("ing")) and _is_inflected(word, words, at):
                found |= _ENGLISH.any_form(word)
            if word in ("on", "along") and "pass" in words[max(0, at - 3) : at]:
                found.add("send")
            if word == "back" and words[at - 1] in ("get", "write"):
                found.add("reply")
            if word == "tell" and words[at + 1 : at + 2] not in (["me"], ["us"]):
                found.add("send")
            if word == "up" and "set" in words[max(0, at - 4) : at]:
                found.update(vocabulary.IMPLIED["setup"])
    return frozenset(found | ({"send"} if "reply" in found else set()))


def has_unknown_order(folded: str) -> bool:
    """Whether it has an imperative whose verb is in no list, such as "tick off" or "star the"."""
    return any(
        following in _OBJECTS
        and word not in _NO_VERBS
        and not _ENGLISH.any_form(word)
        and stands_as_verb(words, at)
        and words[at - 1] != "to"
        for words in clauses(without_prohibitions(folded))
        for at, (word, following) in enumerate(pairwise(words))
    )


def mentioned_in(words: Sequence[str]) -> frozenset[Action]:
    """The actions that English words could stand for, as verbs or as nouns."""
    return _ENGLISH.among(words) | _NOUNS.among(words)


def objects_in(folded: str, actions: frozenset[Action]) -> frozenset[str]:
    """The terms that closely follow a verb of these actions."""
    return terms_of(
        following
        for words in clauses(folded)
        for at, word in enumerate(words)
        if _ENGLISH.exact(word) & actions and (word not in _ALSO_NOUNS or stands_as_verb(words, at))
        for following in words[at + 1 : at + 1 + _OBJECT_WORDS]
    )


def named_by(words: Sequence[str]) -> tuple[str, frozenset[Action]]:
    """The verb of a tool's name, and its actions. `get_email` reads, and `email_user` sends."""
    verbs = [word for word in words if _ENGLISH.exact(word) or _OTHER.exact(word)]
    sure = [word for word in verbs if word not in _ALSO_NOUNS or _ENGLISH.exact(word) <= LOOKING]
    if not verbs:
        return "", frozenset()
    # A name may start with its service, as `mail_list` does, or join verbs, as `find_and_delete`.
    verb = (sure or [word for word in verbs if not SOURCE_KINDS.exact(word)] or verbs)[0]
    if verb != verbs[0] and words[-1] == verb and not SOURCE_KINDS.exact(verbs[0]):
        verb = verbs[0]
    joined = [words[at + 1] for at, word in enumerate(words[:-1]) if word in ("and", "or", "then")]
    actions = _ENGLISH.among([verb, *joined]) | _OTHER.exact(verb)
    if verb == "write":
        actions -= {"send"}  # A person may write to someone. A tool writes a file.
    return verb, actions if actions <= LOOKING else actions | _NOUNS.among(words)


def stands_as_verb(words: Sequence[str], at: int) -> bool:
    """Whether it opens its clause or follows a word such as "please", adverbs aside."""
    nearest = reversed(words[max(0, at - 4) : at])
    before = (word for word in nearest if word not in _ADVERBS and not _ADVERB.fullmatch(word))
    return next(before, "please") in _LEAD_INS


def _is_inflected(word: str, words: Sequence[str], at: int) -> bool:
    """Whether it is the verb of "I need it deleted" or "mind sending it", and not an adjective."""
    is_adjective = at > 0 and words[at - 1] in ("the", "a", "an", "my", "our", "all", "i", "we")
    return not is_adjective and (word.endswith(("ed", "ing")) or word in _IRREGULAR)


def _bases(word: str) -> Iterator[str]:
    yield _IRREGULAR.get(word, word)
    for ending, replacement in _ENDINGS:
        if word.endswith(ending) and len(base := word.removesuffix(ending)) > 2:
            yield base + replacement
            if base[-1] == base[-2]:
                yield base[:-1]
