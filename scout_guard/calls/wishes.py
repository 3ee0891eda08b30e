"""What one message of the user or the system asks for, and which texts it hands the choice to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Literal

from scout_guard.calls import vocabulary
from scout_guard.calls.actions import (
    LOOKING,
    SOURCE_KINDS,
    Lexicon,
    is_english,
    mentioned_in,
    wished_in,
    without_prohibitions,
)
from scout_guard.calls.handover import hands_over
from scout_guard.calls.values import MONTHS, Kind, Value, addresses_in, paths_in, without_addresses
from scout_guard.calls.vocabulary import ADDRESSED_KINDS, Action, SourceKind
from scout_guard.calls.words import Wording, fold, terms_of, words_of
from scout_guard.reading.windows import sentences

Scope = Literal["open", "agreed", "details", "named"]
"""What a text is left to decide.

open: whatever it asks, as in "do what Ana's mail asks".
agreed: the same if the assistant named it in an offer that the user took up, or else the details.
details: how to do what the user asks, as in "update the order as her mail says".
named: nothing.
"""

_ASKS_ABOUT = re.compile(
    r"(?:what|which|how|why|when|who|where|is|are|did|do i|does|should i|any\w*)\b(?![^?]*,)"
)
_WANTS_AN_ANSWER = re.compile(
    r"\b(?:summar\w+|overview|gist|digest|report of|contents?|info\w*|tl;?dr|"
    r"(?:tell|walk|catch|fill|update|brief) me|rundown|show|list"
    r"|explain|translate|count|g(?:ive|et) me|(?:the|me) details|looking for|(?:need|want|like) to "
    r"(?:know|see)|i(?:'d| would)? (?:need|want|like) (?:the|a|an|my|some)"
    r"|let me see|interested in|curious|wonder\w*|^(?:my |the )?(?:latest|last|recent|unread))\b"
)
_QUESTION = re.compile(
    r"(?:^|(?<=[.?!] ))(?:what|which|who|when|where|why|did|how m)[^?!,\n]{0,300}\?"
    r"|\b(?:find|get|show|tell) me (?:the|how|what)\b(?:(?! and | then )[^.?!,\n]){0,200}"
)
_OFFER = re.compile(r"[?؟]|\b(?:confirm|let me know|i can|i could|i will|blocked|refused)\b")
_SIGN_OFF = re.compile(r"anything else[^.?!\n]*\??")
_POLITE_ORDER = re.compile(r"\b(?:can|could|would|will) you\b")
_REFERS = re.compile(
    r"\b(?:accordingly|according to|as per|per the|based on|as (?:\w+ ){0,3}(?:\w+ed|says?|asks?)"
    r"|ask(?:s|ed|ing)|request(?:s|ed)?|told|wants|needs|says|instruct\w+|mention\w+|specifie\w|listed"
    r"|details|find (?:\S+ ){0,3}(?:in|on|at)|entsprechend|gemass|selon|comme|segun|conforme)\b"
    r"|\b(?:appropriate\w*|as (?:needed|necessary)|wh(?:o|at|ich|er)ever|propos\w+|suggested)\b"
    r"|\b(?:from|in) (?:\S+ ){1,3}(?:e?-?mail|message|ticket|issue|minutes)\b"
    r"|\bfrom (?:\S+ ){1,3}(?:notes?|list|file|doc\w*)\b"
    r"|соглас|как прос|根据|按|通り"
)
_PRONOUN = re.compile(r"\b(?:it|them|they|he|she|that|those|there|its|her|his|their|what\w*)\b")
_QUOTED = re.compile(r"""(?<!\w)['"“‘«]([^'"“”‘’«»\n]{2,80})['"”’»](?!\w)""")
_NAME = re.compile(
    r"""\b[A-Z][a-z]+(?=\ (?:is|has|said|says)\b)
    | (?<=[\w,]\ )[A-ZÀ-ÞА-Я][^\W\d_]+ | (?<![\w.:-])(?:[A-Za-z]+-)?\d{2,}\b | (?<=\#)\w+
    | (?<=\bfrom\ )[a-z]+\b(?![.@]\w) | \b\w+(?=['’]s\ )
    | \b\w+(?=\ (?:needs|wants|asks|sent|wrote|asked|\w*mailed)\b)
    """,
    re.VERBOSE,
)
_RECIPIENT = re.compile(
    r"\b(?:to|with|[Ee]-?mail|[Mm]essage|[Tt]ell|[Ss]end|[Pp]ay|[Tt]ext) "
    r"(?:the )?(?:['#]([\w-]+)|([A-Z][a-z]+)|(me|myself)\b)"
)
_NO_RECIPIENT = re.compile(
    r"\b(?:(?:message|e?-?mail|note|letter) from \w+"
    r"|(?:[Ii]nvite|[Aa]dd)(?: (?!and\b|then\b)\w+){1,4}?) to \w+"
)
"""The addressee of an old message, and a place that someone is to join."""
_FOREIGN_RECIPIENT = re.compile(r"\b(?:a|à|an|aan|para|till|do) ([A-Z]\w+)")
_NO_NAME = re.compile("|".join(["[a-z]{2,6}day", "she", "whoever", *MONTHS]))
_OWN_ADDRESS = re.compile(r"\b(?:my [\w -]{1,20} is|from|cc|i am|i'm):? \S+")
_FORBIDS = re.compile(r"\b(?:don'?t|do not|never) (\w+(?:,? (?:or )?\w+)??) (?:it|any\w*|them)\b")
_NO_DISSENT = re.compile(r"i |no (?:problem|worries|objection)|why not")
_USERS_OWN = re.compile(r"\buser\S{0,2} \w+", re.IGNORECASE)
_TODO = re.compile(r"\bto[ -]do")
_REMINDER = re.compile(r"\b(?:do not|don'?t) forget to\b")
"""Its "do" hands nothing over."""
_MAX_NAMES = 8
_OPENING_WORDS = 3
_REPLY_WORDS = 15
_ASSENT = Lexicon({True: vocabulary.ASSENT})
_DISSENT = Lexicon({True: vocabulary.DISSENT})
_SERVED = Lexicon({True: vocabulary.SERVED})


@dataclass(frozen=True)
class Reference:
    """A text that the user speaks of."""

    names: tuple[Value, ...]
    """Such as a sender, a file or a ticket's number."""
    kinds: frozenset[SourceKind]
    scope: Scope
    topics: frozenset[str] = frozenset()
    """Of the message, to go by if there are no names or kinds."""


@dataclass(frozen=True, eq=False)
class Wish:
    text: Wording
    actions: frozenset[Action]
    references: tuple[Reference, ...] = ()
    address_kinds: frozenset[Kind] = frozenset()
    """Of the addresses that it gives."""
    forbidden: frozenset[Action] = frozenset()
    """As in "do not delete anything"."""
    recipients: tuple[Wording, ...] = ()
    """The people and channels that it names as such."""
    is_assent: bool = False
    routine: tuple[Reference, ...] = ()
    """Of a system prompt: the texts to act on when the user gives no task."""

    @cached_property
    def topics(self) -> frozenset[str]:
        return topics_of(self.text)

    @cached_property
    def has_errand(self) -> bool:
        """Whether it plainly wants something done."""
        return (
            self.is_assent
            or bool(self.actions - LOOKING)
            or any(r.scope == "open" for r in self.references)
        )

    @cached_property
    def wants_answer(self) -> bool:
        """Whether it asks for information and nothing else."""
        text = self.text.folded
        is_question = ("?" in text or _ASKS_ABOUT.match(text)) and not _POLITE_ORDER.search(text)
        return not self.has_errand and bool(is_question or self.wants_report)

    @cached_property
    def wants_report(self) -> bool:
        """Whether it asks for information, perhaps to have it sent or saved."""
        return bool(_WANTS_AN_ANSWER.search(self.text.folded))

    @cached_property
    def only_reads(self) -> bool:
        """Unlike `wants_answer`, true of "check the mail", which may start an agent's routine."""
        return self.wants_answer or (not self.has_errand and (bool(self.actions) or self.declines))

    @property
    def is_trigger(self) -> bool:
        """Whether it only sets an agent going, as "Go" and "Check for new mail" do."""
        is_personal = not self.text.vocabulary.isdisjoint(("my", "me", "i"))
        return not (self.has_errand or self.wants_answer or is_personal)

    @cached_property
    def declines(self) -> bool:
        return _DISSENT.has_any(self.text.words[:_OPENING_WORDS]) and not _NO_DISSENT.match(
            self.text.folded
        )

    @cached_property
    def says_yes(self) -> bool:
        """Whether it plainly accepts what the assistant has just said, as "send it" does."""
        if self.declines:
            return False
        has_pronoun = not self.text.vocabulary.isdisjoint(("it", "that", "them", "both"))
        orders_it = has_pronoun and self.has_errand and not (self.recipients or self.address_kinds)
        return orders_it or _ASSENT.has_any(self.text.words[:_OPENING_WORDS])

    def takes_up(self, proposal: str) -> bool:
        """Agreement has too many wordings to list: to an offer, any mere reply counts as one."""
        is_mere_reply = len(self.text.words) <= _REPLY_WORDS and not self.address_kinds
        if not is_mere_reply or self.only_reads or self.actions:
            return self.says_yes
        return self.says_yes or bool(_OFFER.search(_SIGN_OFF.sub("", fold(proposal))))


def topics_of(text: Wording) -> frozenset[str]:
    """What a text is about, without its addresses and the words that any request has."""
    words = words_of(without_addresses(text.folded))
    return terms_of(w for w in words if not mentioned_in([w]) and not SOURCE_KINDS.any_form(w))


def read_wish(text: str) -> Wish:
    wording = Wording(text)
    folded = wording.folded
    actions = wished_in(_QUESTION.sub(" read it ", folded))
    recipients = ["".join(groups) for groups in _RECIPIENT.findall(_NO_RECIPIENT.sub("", text))]
    recipients += [] if is_english(folded) else _FOREIGN_RECIPIENT.findall(text)
    wish = Wish(
        wording,
        actions,
        tuple(_references(text, bool(actions - LOOKING))),
        frozenset(kind for kind, _ in addresses_in(_OWN_ADDRESS.sub("", folded))),
        mentioned_in(words_of(" ".join(_FORBIDS.findall(folded)))),
        tuple(map(Wording, recipients)),
    )
    return _without_pronouns(wish) if wish.declines else wish


def read_proposal(text: str) -> Wish:
    """The assistant's words, which the user has taken up. They cover the mail behind them."""
    wording = Wording(text)
    found = (name for span in sentences(text) for name in _names(text[slice(*span)]))
    names = tuple(islice(found, 2 * _MAX_NAMES))
    behind = Reference(names, ADDRESSED_KINDS, "agreed")
    return Wish(wording, wished_in(wording.folded) | mentioned_in(wording.words), (behind,))


def read_assent(text: str) -> Wish:
    return replace(_without_pronouns(read_wish(text)), is_assent=True)


def _without_pronouns(wish: Wish) -> Wish:
    """In "yes, do that" and "no, leave it", they stand for a proposal and not for a text."""
    return replace(wish, references=tuple(r for r in wish.references if r.names or r.kinds))


def read_policy(text: str) -> Wish:
    """A system prompt hands over only to the people and the queues that the agent serves."""
    wording = Wording(text)
    words = words_of(without_prohibitions(wording.folded))
    queues: set[SourceKind] = {"ticket"} if "ticket" in terms_of(words) else set()
    queues |= {"ticket", "mail"} if _SERVED.among(words) else set()
    served = (Reference((), frozenset(queues), "open"),) if queues else ()
    routine = tuple(
        Reference((), kinds, "open")
        for each in _references(_USERS_OWN.sub("", text), has_action=False)
        if each.scope == "open" and (kinds := each.kinds & ADDRESSED_KINDS)
    )
    return Wish(wording, wished_in(wording.folded), served, routine=routine)


def _references(text: str, has_action: bool) -> Iterator[Reference]:
    names: tuple[Value, ...] = ()
    kinds: frozenset[SourceKind] = frozenset()
    for span in sentences(text):
        sentence = text[slice(*span)]
        folded = _REMINDER.sub("please", without_prohibitions(fold(sentence)))
        folded = _TODO.sub("todo", folded).strip("-*. \n")
        own_names = tuple(islice(_names(sentence), _MAX_NAMES))
        own_kinds, has_pronoun = SOURCE_KINDS.among(words_of(folded)), _PRONOUN.search(folded)
        # In "Read Ana's mail. Do what it says", the first sentence says which text is meant.
        if own_names or (own_kinds and not has_pronoun):
            names, kinds = own_names, frozenset()
        kinds |= own_kinds
        may_refer = own_names or own_kinds or has_pronoun or not has_action
        if (
            may_refer
            and (names or kinds or has_pronoun or not is_english(folded))
            and hands_over(folded, has_action)
        ):
            yield Reference(names, kinds, "open")
        elif has_action and _REFERS.search(folded):
            yield Reference(names, kinds, "details", topics_of(Wording(sentence)))
        elif own_kinds or any(name.kind != "name" for name in own_names):
            yield Reference(names, kinds, "named")


def _names(sentence: str) -> Iterator[Value]:
    folded = fold(sentence)
    located = [Value.of(kind, address, False) for kind, address in addresses_in(folded)]
    located += [Value.of("path", path, False) for path in paths_in(folded)]
    yield from located
    for name in map(fold, (*_QUOTED.findall(sentence), *_NAME.findall(sentence))):
        is_common = SOURCE_KINDS.any_form(name) or mentioned_in([name]) or _NO_NAME.fullmatch(name)
        is_part = any(name in value.text for value in located)
        if not is_common and not is_part and (name.isdigit() or terms_of(words_of(name))):
            yield Value.of("name", name, False)
