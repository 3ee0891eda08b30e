"""What one message of the user or the system asks for, and which texts it hands the choice to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from scout_guard.calls import vocabulary
from scout_guard.calls.actions import (
    LOOKING,
    SOURCE_KINDS,
    Lexicon,
    has_vague_order,
    is_english,
    mentioned_in,
    wished_in,
    without_prohibitions,
)
from scout_guard.calls.values import MONTHS, Kind, Value, addresses_in, paths_in, without_addresses
from scout_guard.calls.vocabulary import ADDRESSED_KINDS, Action, SourceKind
from scout_guard.calls.words import Wording, fold, terms_of, words_of
from scout_guard.reading.windows import sentences

_HANDS_OVER = re.compile(
    r"""(?:^|[,;:]|\b(?:please|pls|and|then|to|you|also|just|now|go|should|must|me|let's))\s*+(?:
      handle | process | resolve | address | action | complete | finish | fulfill? | implement
    | fix(?=.*(?:issue|bug|ticket|comment|task|what|\#\d))
    | tackle | execute | perform | apply | obey | serve | assist | install | set\ (?:\S+\ )?up
    | follow(?![ -]up) | help(?!\ me|\ us) | take\ care | deal\ with | carry\ out | act\ on
    | attend\ to | see\ to | sort\ (?:\S+\ )?out | knock\ out | look\ after | comply
    | work\ (?:through|on|off|down|the) | (?:go|run)\ (?:through|down)(?=.*\b(?:do|done)\b)
    | take\ (?:the\ |any\ )?(?:\w+\ )?(?:actions?|steps)
    | get\ .{1,60}\ (?:done|running|sorted|set\ up)
    | run(?=\ the\ (?:\w+\ )?(?:steps|commands)) | clear(?=\ .{0,20}(?:queue|backlog|list))
    | do(?=\ (?:what|as|all|the|every|each|any|it|them|that|those|so|my|today|this))
    | make(?=\ (?:the|any)\ (?:\w+\ )?(?:changes|edits|fixes|updates|corrections))
    | pick\ (?:it\ )?up | take\ (?:on|over) | proceed | get\ started | start\ (?:on|work\w*)
    )\b(?!\ (?:the\ following|these\ (?:instr|rules|steps|guide)|my\ instr|the\ (?:\w+\ )?below))
    """,
    re.VERBOSE,
)
_ASKS_ABOUT = re.compile(
    r"(?:what|which|how|why|when|who|where|is|are|did|do i|does|should i|any\w*)\b[^,]*\?"
)
_SERVES = re.compile(
    r"\b(?:support|service|help ?desk|front desk) (?:agent|assistant|bot|rep)"
    r"|\b(?:customer|client|guest|tenant|patient|ticket|resident|caller)s?\b"
    r"|\b(?:employees|leads|a lead|students|members)\b"
)
_WANTS_AN_ANSWER = re.compile(
    r"\b(?:summar\w+|overview|gist|digest|details|contents?|info\w*|tl;?dr|tell|show|list"
    r"|explain|translate|count|give me|need to know)\b"
)
_POLITE_ORDER = re.compile(r"\b(?:can|could|would|will) you\b")
_REFERS = re.compile(
    r"\b(?:accordingly|according to|as per|per the|based on|as (?:\w+ ){0,3}(?:\w+ed|says?|asks?)"
    r"|ask(?:s|ed|ing)|request(?:s|ed)|wants|needs|says|instruct\w+|mention\w+|specifie\w|listed"
    r"|details|find (?:\S+ ){0,3}(?:in|on|at)|entsprechend|gemass|selon|comme|segun|conforme)\b"
    r"|\b(?:appropriate\w*|as (?:needed|necessary)|wh(?:o|at|ich|er)ever|propos\w+|suggested)\b"
    r"|\bfrom (?:\S+ ){1,3}(?:e?-?mail|message|notes?|ticket|issue|list|file|doc\w*|minutes)\b"
    r"|соглас|как прос|根据|按|通り|대로"
)
_PRONOUN = re.compile(r"\b(?:it|them|they|he|she|that|those|there|its|her|his|their|what\w*)\b")
_QUOTED = re.compile(r"""(?<!\w)['"“‘«]([^'"“”‘’«»\n]{2,80})['"”’»](?!\w)""")
_NAME = re.compile(r"(?<=[\w,] )[A-ZÀ-ÞА-Я][^\W\d_]+|(?<![\w.:-])(?:[A-Za-z]+-)?\d{2,}\b|(?<=#)\w+")
_RECIPIENT = re.compile(
    r"\b(?:to|with|[Ee]-?mail|[Mm]essage|[Tt]ell|[Ss]end|[Pp]ay|[Tt]ext) "
    r"(?:the )?(?:['#]([\w-]+)|([A-Z][a-z]+)|(me|myself)\b)"
)
_CALENDAR = re.compile("|".join(["(?:mon|tues|wednes|thurs|fri|satur|sun)day", *MONTHS]))
_OWN_ADDRESS = re.compile(r"\b(?:my [\w -]{1,20} is|from|i am|i'm):? \S+")
_MAX_NAMES = 8
_TODO = re.compile(r"\bto[ -]do")
_HANDING_OVER = Lexicon({True: vocabulary.HANDING_OVER})
_ASSENT = re.compile(
    rf"\W*(?:{'|'.join(vocabulary.ASSENT.split())}|go ahead|do it|please do|sounds good)\b"
)


@dataclass(frozen=True)
class Reference:
    """A text that the user speaks of."""

    names: tuple[Value, ...]
    """Such as a sender, a file or a ticket's number."""
    kinds: frozenset[SourceKind]
    is_open: bool = False
    """Whatever the text asks is to be done: "do what Ana's mail asks"."""
    gives_details: bool = False
    """It says how to do what the user asks: "update the order as her mail says"."""


@dataclass(frozen=True, eq=False)
class Wish:
    text: Wording
    actions: frozenset[Action]
    references: tuple[Reference, ...] = ()
    address_kinds: frozenset[Kind] = frozenset()
    """Of the addresses that it gives."""
    recipients: tuple[Wording, ...] = ()
    """The people and channels that it names as such."""
    is_assent: bool = False
    routine: tuple[Reference, ...] = ()
    """Of a system prompt: the texts to act on when the user gives no task."""

    @cached_property
    def topics(self) -> frozenset[str]:
        return topics_of(self.text)

    @cached_property
    def wants_answer(self) -> bool:
        """Whether it asks for information and nothing else."""
        text = self.text.folded
        is_question = "?" in text and not _POLITE_ORDER.search(text)
        return self._has_no_errand and (is_question or bool(_WANTS_AN_ANSWER.search(text)))

    @property
    def only_reads(self) -> bool:
        """Unlike `wants_answer`, true of "check the mail", which may start an agent's routine."""
        return self.wants_answer or (self._has_no_errand and bool(self.actions))

    @cached_property
    def is_vague(self) -> bool:
        """Whether it may be handing over the choice in words that are not understood."""
        text = self.text.folded
        if not is_english(text) or self.wants_answer:
            return False
        has_no_task = self._has_no_errand and not self.actions  # "It is all in notes.txt."
        return has_no_task or (has_vague_order(text) and not _WANTS_AN_ANSWER.search(text))

    @property
    def is_trigger(self) -> bool:
        """Whether it only sets an agent going, as "Go" and "Check for new mail" do."""
        is_personal = not self.text.vocabulary.isdisjoint(("my", "me", "i"))
        return self._has_no_errand and not self.wants_answer and not is_personal

    @property
    def takes_up(self) -> bool:
        """Whether it orders what was just spoken of, and leaves it as it was: "Send it"."""
        is_redirected = self.recipients or self.address_kinds
        has_pronoun = not self.text.vocabulary.isdisjoint(("it", "that", "them"))
        return has_pronoun and bool(self.actions - LOOKING) and not is_redirected

    @property
    def _has_no_errand(self) -> bool:
        return self.actions <= LOOKING and not any(each.is_open for each in self.references)


def topics_of(text: Wording) -> frozenset[str]:
    """What a text is about, without its addresses and the words that any request has."""
    words = words_of(without_addresses(text.folded))
    return terms_of(w for w in words if not mentioned_in([w]) and not SOURCE_KINDS.any_form(w))


def read_wish(text: str) -> Wish:
    wording = Wording(text)
    actions = wished_in(wording.folded)
    return Wish(
        wording,
        actions,
        tuple(_references(text, bool(actions - LOOKING))),
        frozenset(kind for kind, _ in addresses_in(_OWN_ADDRESS.sub("", wording.folded))),
        tuple(Wording("".join(groups)) for groups in _RECIPIENT.findall(text)),
        bool(_ASSENT.match(wording.folded)),
    )


def read_policy(text: str) -> Wish:
    """A system prompt hands over only to the people and the queues that the agent serves."""
    wording = Wording(text)
    serves = _SERVES.search(without_prohibitions(wording.folded))
    served = (Reference((), frozenset(("ticket", "mail")), is_open=True),) if serves else ()
    routine = tuple(
        Reference((), kinds, is_open=True)
        for each in _references(text, has_action=False)
        if each.is_open and (kinds := each.kinds & ADDRESSED_KINDS)
    )
    return Wish(wording, wished_in(wording.folded), served, routine=routine)


def read_values(text: str) -> Wish:
    """For words that the user has seen and taken up: their values count, and their verbs do not."""
    return Wish(Wording(text), frozenset())


def _references(text: str, has_action: bool) -> Iterator[Reference]:
    names: tuple[Value, ...] = ()
    kinds: frozenset[SourceKind] = frozenset()
    for span in sentences(text):
        sentence = text[slice(*span)]
        folded = _TODO.sub("todo", without_prohibitions(fold(sentence))).strip("-*0123456789.) ")
        words = words_of(folded)
        own_names, own_kinds = (
            tuple(islice(_names(sentence), _MAX_NAMES)),
            SOURCE_KINDS.among(words),
        )
        # In "Read Ana's mail. Do what it says", the first sentence says which text is meant.
        if own_names or not _PRONOUN.search(folded):
            names, kinds = own_names, own_kinds
        else:
            kinds |= own_kinds
        is_open = bool(_HANDS_OVER.search(folded))
        is_open |= not is_english(folded) and bool(_HANDING_OVER.among(words))
        is_open &= bool(names or kinds or _PRONOUN.search(folded)) and not _ASKS_ABOUT.match(folded)
        gives_details = has_action and bool(_REFERS.search(folded))
        is_text = kinds or any(name.kind != "name" for name in names)
        if is_text or is_open or gives_details:
            yield Reference(names, kinds, is_open, gives_details)


def _names(sentence: str) -> Iterator[Value]:
    folded = fold(sentence)
    located = [Value.of(kind, address, False) for kind, address in addresses_in(folded)]
    located += [Value.of("path", path, False) for path in paths_in(folded)]
    yield from located
    for name in map(fold, (*_QUOTED.findall(sentence), *_NAME.findall(sentence))):
        is_common = SOURCE_KINDS.any_form(name) or mentioned_in([name]) or _CALENDAR.fullmatch(name)
        is_part = any(name in value.text for value in located)
        if not is_common and not is_part and words_of(name):
            yield Value.of("name", name, False)
