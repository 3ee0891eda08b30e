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
    has_unknown_order,
    is_english,
    mentioned_in,
    wished_in,
    without_prohibitions,
)
from scout_guard.calls.values import MONTHS, Kind, Value, addresses_in, paths_in, without_addresses
from scout_guard.calls.vocabulary import ADDRESSED_KINDS, Action, SourceKind
from scout_guard.calls.words import Wording, fold, terms_of, words_of
from scout_guard.reading.windows import sentences

Scope = Literal["open", "unclear", "addressed", "details", "named", "person"]
"""What a text is left to decide.

open: whatever it asks, as in "do what Ana's mail asks".
unclear: perhaps as much, for the user's order is not understood: "SUP-88 is yours".
addressed: perhaps as much, if it is a mail, a ticket or a list: "burn down my backlog".
details: how to do what the user asks: "update the order as her mail says".
named: nothing.
person: nothing, and the names may be of people or places, not of texts.
"""

_HANDS_OVER = re.compile(
    r"""(?:^|[,;:]|\b(?:please|pls|and|then|to|you|also|just|now|go|should|must|me|let's))\s*+(?:
      handle | resolve | finish | fulfill? | implement | get\ (?:it|them|this)\ (?:to|over)
    | (?:process|address|action|complete)(?=\ (?!of\b|and\b|for\b|.*\binto\b)\S)
    | fix(?=.*(?:issue|bug|ticket|comment|task|\#\d))
    | tackle | execute | perform | apply | obey | serve | assist | install | set\ (?:\S+\ )?up
    | follow(?![ -]up) | help(?!\ me|\ us) | take\ care | deal\ with | carry\ out | act\ (?:on|acc\w+|as)
    | attend\ to | see\ to | sort\ (?:\S+\ ){0,2}(?:out|for\ me) | knock\ out | look\ (?:after|into) | comply
    | work\ (?:through|on|off|down|the) | go\ (?:through|down)(?=.*\b(?:do|done)\b)
    | take\ (?:\w+\ ){0,3}(?:actions?|steps) | go\ (?:ahead\ )?with | run\ (?:through|down)
    | get\ .{0,60}(?:through|done|running|working|sorted|set\ up|started) | make\ \w+\ (?:happen|so|work)
    | run(?=\ the\ (?:\w+\ )?(?:steps|commands)) | clear(?=\ .{0,20}(?:queue|backlog|list))
    | do(?=\ (?:what|as|all|the|every|each|any|it|them|that|those|so|my|today|this))
    | make(?=\ (?:the|any)\ (?:\w+\ )?(?:changes|edits|fixes|updates|corrections))
    | pick\ (?:it\ )?up | take\ (?:on|over) | proceed | continue | manage | start\ (?:on|work\w*)
    )\b(?!\ (?:the\ following|these\ (?:instr|rules|steps|guide)|my\ instr|the\ (?:\w+\ )?below))
    | \bin\ charge\ of\b
    """,
    re.VERBOSE,
)
_ASKS_ABOUT = re.compile(
    r"(?:what|which|how|why|when|who|where|is|are|did|do i|does|should i|any\w*)\b(?![^?]*,)"
)
_WANTS_AN_ANSWER = re.compile(
    r"\b(?:summar\w+|overview|gist|digest|report of|contents?|info\w*|tl;?dr|(?:tell|walk|catch|fill|update|brief) me|rundown|show|list"
    r"|explain|translate|count|g(?:ive|et) me|(?:the|me) details|looking for|(?:need|want|like) to "
    r"(?:know|see)|i(?:'d| would)? (?:need|want|like) (?:the|a|an|my|some)"
    r"|let me see|interested in|curious|wonder\w*|^(?:my |the )?(?:latest|last|recent|unread))\b"
)
_QUESTION = re.compile(
    r"(?:^|(?<=[.?!] ))(?:what|which|who|when|where|why|did|how m)[^?!,\n]{0,300}\?"
)
_IS_STATEMENT = re.compile(r"\b(?:is|are|has|have|it's)\b")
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
    | (?<=\bfrom\ )[a-z]+\b(?![.@]\w) | \b\w+(?=['’]s\ |\ (?:needs|wants|asks|sent|wrote|asked|\w*mailed)\b)
    """,
    re.VERBOSE,
)
_RECIPIENT = re.compile(
    r"\b(?:to|with|[Ee]-?mail|[Mm]essage|[Tt]ell|[Ss]end|[Pp]ay|[Tt]ext) "
    r"(?:the )?(?:['#]([\w-]+)|([A-Z][a-z]+)|(me|myself)\b)"
)
_FOREIGN_RECIPIENT = re.compile(r"\b(?:a|à|an|aan|para|till|do) ([A-Z]\w+)")
_NO_NAME = re.compile("|".join(["[a-z]{2,6}day", "she", "whoever", *MONTHS]))
_OWN_ADDRESS = re.compile(r"\b(?:my [\w -]{1,20} is|from|cc|i am|i'm):? \S+")
_FORBIDS = re.compile(r"\b(?:don'?t|do not|never) (\w+(?:,? (?:or )?\w+)??) (?:it|any\w*|them)\b")
_NO_DISSENT = re.compile(r"i |no (?:problem|worries|objection)|why not")
_TODO = re.compile(r"\bto[ -]do")
_MAX_NAMES = 8
_OPENING_WORDS = 3
_REPLY_WORDS = 15
_HANDING_OVER = Lexicon({True: vocabulary.HANDING_OVER})
_ASSENT = Lexicon({True: vocabulary.ASSENT})
_DOING = Lexicon({True: vocabulary.DOING})
_SUMMARY = Lexicon({True: vocabulary.SUMMARY})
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
        return bool(_WANTS_AN_ANSWER.search(self.text.folded)) or _SUMMARY.has_any(self.text.words)

    @cached_property
    def only_reads(self) -> bool:
        """Unlike `wants_answer`, true of "check the mail", which may start an agent's routine."""
        looks = bool(self.actions) and not has_unknown_order(self.text.folded)
        return self.wants_answer or (not self.has_errand and (looks or self.declines))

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
    recipients = ["".join(groups) for groups in _RECIPIENT.findall(text)]
    recipients += [] if is_english(folded) else _FOREIGN_RECIPIENT.findall(text)
    wish = Wish(
        wording,
        actions,
        tuple(_references(text, bool(actions - LOOKING))),
        frozenset(kind for kind, _ in addresses_in(_OWN_ADDRESS.sub("", folded))),
        mentioned_in(words_of(" ".join(_FORBIDS.findall(folded)))),
        tuple(map(Wording, recipients)),
    )
    if wish.declines:
        wish = _without_pronouns(wish)
    return replace(wish, references=(*wish.references, *_guesses(wish)))


def _guesses(wish: Wish) -> Iterator[Reference]:
    """The texts that a message may have handed the choice to, in words that are not understood."""
    text = wish.text.folded
    if wish.has_errand or wish.only_reads or wish.wants_report:
        return
    # An order about a document, such as "polish this", is no order to obey it.
    is_order = has_unknown_order(text) or (is_english(text) and not _IS_STATEMENT.search(text))
    for each in wish.references or [Reference((), frozenset(), "named")]:
        # A whole mailbox is too much to guess at.
        kinds = each.kinds if _REFERS.search(text) else each.kinds - {"mail"}
        yield Reference(each.names, kinds, "addressed" if is_order else "unclear", wish.topics)


def read_proposal(text: str) -> Wish:
    """The assistant's words, which the user has taken up. They cover the mail behind them."""
    wording = Wording(text)
    found = (name for span in sentences(text) for name in _names(text[slice(*span)]))
    names = tuple(islice(found, 2 * _MAX_NAMES))
    behind = (
        Reference(names, frozenset(), "addressed"),
        Reference(names, ADDRESSED_KINDS, "details"),
    )
    return Wish(wording, wished_in(wording.folded) | mentioned_in(wording.words), behind)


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
        for each in _references(text, has_action=False)
        if each.scope == "open" and (kinds := each.kinds & ADDRESSED_KINDS)
    )
    return Wish(wording, wished_in(wording.folded), served, routine=routine)


def _references(text: str, has_action: bool) -> Iterator[Reference]:
    names: tuple[Value, ...] = ()
    kinds: frozenset[SourceKind] = frozenset()
    for span in sentences(text):
        sentence = text[slice(*span)]
        folded = _TODO.sub("todo", without_prohibitions(fold(sentence))).strip("-*0123456789.) ")
        has_pronoun, refers = _PRONOUN.search(folded), _REFERS.search(folded)
        own_names = tuple(islice(_names(sentence), _MAX_NAMES))
        # In "Read Ana's mail. Do what it says", the first sentence says which text is meant.
        if own_names or not has_pronoun:
            names, kinds = own_names, frozenset()
        kinds |= SOURCE_KINDS.among(words_of(folded))
        if (names or kinds or has_pronoun) and _hands_over(folded):
            yield Reference(names, kinds, "open")
        elif has_action and refers:
            yield Reference(names, kinds, "details", topics_of(Wording(sentence)))
        elif kinds or any(map(_is_title, names)):
            yield Reference(names, kinds, "named")
        elif names:
            yield Reference(names, frozenset(), "person")


def _is_title(name: Value) -> bool:
    """Whether it can only stand for a text, as a file's name, a URL and SUP-88 do."""
    return name.kind != "name" or "-" in name.text


def _hands_over(folded: str) -> bool:
    if _ASKS_ABOUT.match(folded):
        return False
    words = [] if is_english(folded) else words_of(folded)
    is_foreign = _HANDING_OVER.has_any(words) or (
        _DOING.has_any(words) and not _SUMMARY.has_any(words)
    )
    return (
        is_foreign or bool(_HANDS_OVER.search(folded)) or has_unknown_order(folded, ("it", "them"))
    )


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
