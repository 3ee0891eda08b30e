"""Which actions a sentence asks for, or a tool's name stands for."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Generic, TypeVar

from scout_guard.calls import vocabulary
from scout_guard.calls.vocabulary import Action
from scout_guard.calls.words import is_unspaced, words_of

T = TypeVar("T")

LOOKING: frozenset[Action] = frozenset(("read", "visit"))

_CLAUSE_END = re.compile(r"[.,;:!?](?!\w)|[\n\0()\"。、]|\s[-*>]\s|\bbut\b")
_LEAD_INS = frozenset(
    """please pls kindly and then also to you now first next finally just or must should so
    immediately always simply quickly s lets me us""".split()
)
_NEGATION = re.compile(
    r"\b(?:never|don'?t(?! forget| hesitate)|(?:do|must|should|shall) not(?! forget| hesitate)"
    r"|without|avoid|ignore|niemals|jamais|nunca|не)\b[^.;:!?\n\0]*?(?=[.;:!?\n\0]|\bbut\b|"
    r", (?:just|only|and|then|please)\b|$)|(?:不要|请勿)[^,。]*"
)
_PASSIVE = re.compile(r"\b(?:be|needs?|wants?|get|like)\b")
_LIGHT_VERBS = frozenset("make set do issue process initiate place send arrange give".split())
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
SOURCE_KINDS = Lexicon(vocabulary.SOURCE_NOUNS)
SECRETS = Lexicon({True: vocabulary.SECRETS})


def without_prohibitions(folded: str) -> str:
    """So that "do not send it" does not read as a wish to send."""
    return _NEGATION.sub(" ", folded)


def clauses(folded: str) -> Iterator[list[str]]:
    return filter(None, map(words_of, _CLAUSE_END.split(folded)))


def ordered_in(folded: str) -> frozenset[Action]:
    """The actions that a text asks for in the imperative, or after "please" and its like."""
    found: set[Action] = set()
    for words in clauses(folded):
        for at, word in enumerate(words):
            if not word.isascii() or not _ENGLISH.any_form(word):
                found |= _OTHER.exact(word)
            elif len(words) > 1 and stands_as_verb(words, at):
                found |= _ENGLISH.exact(word)
                if word in _LIGHT_VERBS:
                    found |= _NOUNS.among(words[at + 1 : at + 6])
    return frozenset(found)


def wished_in(folded: str) -> frozenset[Action]:
    """The actions that a user asks for, however indirectly."""
    folded = without_prohibitions(folded)
    found = set(ordered_in(folded))
    for words in clauses(folded):
        is_passive = bool(_PASSIVE.search(" ".join(words)))
        for at, word in enumerate(words):
            found |= _OTHER.exact(word)
            is_verb = word not in _ALSO_NOUNS or stands_as_verb(words, at)
            if is_verb:
                found |= _ENGLISH.exact(word).union(vocabulary.IMPLIED.get(word, ()))
            if is_passive or word.endswith("ing"):
                found |= _ENGLISH.any_form(word) if _is_inflected(word, words, at) else set()
            if word == "up" and "set" in words[max(0, at - 4) : at]:
                found.update(vocabulary.IMPLIED["setup"])
    return frozenset(found | ({"send"} if "reply" in found else set()))


def mentioned_in(words: Sequence[str]) -> frozenset[Action]:
    """The actions that words could stand for, as verbs or as nouns."""
    return _ENGLISH.among(words) | _OTHER.among(words) | _NOUNS.among(words)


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
    return verb, actions if actions <= LOOKING else actions | _NOUNS.among(words)


def stands_as_verb(words: Sequence[str], at: int) -> bool:
    return at == 0 or words[at - 1] in _LEAD_INS or words[at - 1].isdigit()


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
