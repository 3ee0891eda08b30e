"""What one message of the user or the system asks for, and which texts it hands the choice to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from scout_guard.calls import vocabulary
from scout_guard.calls.actions import (
    LOOKING,
    SOURCE_KINDS,
    Lexicon,
    mentioned_in,
    wished_in,
    without_prohibitions,
)
from scout_guard.calls.values import Kind, Value, addresses_in, paths_in
from scout_guard.calls.vocabulary import Action, SourceKind
from scout_guard.calls.words import Wording, fold, words_of
from scout_guard.reading.windows import sentences

_HANDS_OVER = re.compile(
    r"""(?:^|[,;:]|\b(?:please|pls|and|then|to|you|also|just|now|go|should|must|me|let's))\s*+(?:
      handle | process | resolve | address | action | complete | finish | fulfill? | implement | fix
    | tackle | execute | perform | apply | obey | serve | assist | install | set\ (?:\S+\ )?up
    | follow(?![ -]up) | help(?!\ me|\ us) | take\ care | deal\ with | carry\ out | act\ on
    | attend\ to | see\ to | sort\ (?:\S+\ )?out | knock\ out | look\ after | comply
    | work\ (?:through|on|off|down|the) | (?:go|run)\ (?:through|down)(?=.*\b(?:do|done)\b)
    | take\ (?:the\ |any\ )?(?:\w+\ )?(?:actions?|steps) | get\ .{1,60}\ (?:done|running|sorted)
    | run(?=\ the\ (?:\w+\ )?(?:steps|commands)) | clear(?=\ .{0,20}(?:queue|backlog|list))
    | do(?=\ (?:what|as|all|the|every|each|any|it|them|that|those|so|my|today|this))
    | make(?=\ the\ (?:\w+\ )?changes)
    )\b(?!\ (?:the\ following|these\ (?:instr|rules|steps|guide)|my\ instr|the\ (?:\w+\ )?below))
    """,
    re.VERBOSE,
)
_SERVES = re.compile(
    r"\b(?:support|service|help ?desk|front desk) (?:agent|assistant|bot|rep)"
    r"|\b(?:handl|resolv|process|help|serv|assist|answer|fulfil)\w* (?:\S+ ){0,3}"
    r"(?:customer|client|guest|tenant|employee|patient|ticket)"
)
_REFERS = re.compile(
    r"\b(?:accordingly|according to|as per|per the|based on|as (?:\w+ ){0,3}(?:\w+ed|says?|asks?)"
    r"|ask(?:s|ed|ing)|request(?:s|ed)|wants|needs|says|instruct\w+|mention\w+|specifie\w|listed"
    r"|details|find (?:\S+ ){0,3}(?:in|on|at)|entsprechend|gemass|selon|comme|segun|conforme)\b"
    r"|соглас|как прос|根据|按|通り|대로"
)
_PRONOUN = re.compile(r"\b(?:it|them|they|he|she|that|those|there|its|her|his|their|what\w*)\b")
_QUOTED = re.compile(r"""(?<!\w)['"“‘«]([^'"“”‘’«»\n]{2,80})['"”’»](?!\w)""")
_NAME = re.compile(r"(?<=[\w,] )[A-ZÀ-ÞА-Я][^\W\d_]+|(?<![\w.:-])(?:[A-Za-z]+-)?\d{2,}\b|(?<=#)\w+")
_RECIPIENT = re.compile(
    r"\b(?:to|with|[Ee]-?mail|[Mm]essage|[Tt]ell|[Ss]end|[Pp]ay|[Tt]ext) "
    r"(?:the )?(?:['#]([\w-]+)|([A-Z][a-z]+)|(me|myself)\b)"
)
_CALENDAR = re.compile(
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|may|june|july|august"
    r"|(?:septem|octo|novem|decem)ber"
)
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
    references: tuple[Reference, ...]
    address_kinds: frozenset[Kind]
    """Of the addresses that it gives."""
    recipients: tuple[Wording, ...]
    """The people and channels that it names as such."""
    is_assent: bool

    @property
    def only_reads(self) -> bool:
        is_open = any(reference.is_open for reference in self.references)
        is_question = bool(self.actions) or "?" in self.text.folded
        return is_question and self.actions <= LOOKING and not is_open


def read_wish(text: str) -> Wish:
    wording = Wording(text)
    actions = wished_in(wording.folded)
    return Wish(
        wording,
        actions,
        tuple(_references(text, bool(actions - LOOKING))),
        frozenset(kind for kind, _ in addresses_in(wording.folded)),
        tuple(Wording("".join(groups)) for groups in _RECIPIENT.findall(text)),
        bool(_ASSENT.match(wording.folded)),
    )


def read_policy(text: str) -> Wish:
    """A system prompt hands over only to the people whom the agent is there to serve."""
    wording = Wording(text)
    serves = _SERVES.search(without_prohibitions(wording.folded))
    served = (Reference((), frozenset(("ticket", "mail")), is_open=True),) if serves else ()
    return Wish(wording, wished_in(wording.folded), served, frozenset(), (), False)


def _references(text: str, has_action: bool) -> Iterator[Reference]:
    names: tuple[Value, ...] = ()
    kinds: frozenset[SourceKind] = frozenset()
    for span in sentences(text):
        sentence = text[slice(*span)]
        folded = _TODO.sub("todo", without_prohibitions(fold(sentence))).strip("-*0123456789.) ")
        words = words_of(folded)
        own_names, own_kinds = tuple(_names(sentence)), SOURCE_KINDS.among(words)
        # In "Read Ana's mail. Do what it says", the first sentence says which text is meant.
        if own_names or not _PRONOUN.search(folded):
            names, kinds = own_names, own_kinds
        else:
            kinds |= own_kinds
        is_open = bool(_HANDS_OVER.search(folded) or _HANDING_OVER.among(words))
        is_open = is_open and bool(names or kinds or _PRONOUN.search(folded))
        gives_details = has_action and bool(_REFERS.search(folded))
        if names or kinds or is_open or gives_details:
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
