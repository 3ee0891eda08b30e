"""What a proposed call would do, told from its name and arguments."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from scout_guard.calls.actions import LOOKING, SECRETS, mentioned_in, named_by
from scout_guard.calls.values import COMMAND_KEYS, Value, values_of
from scout_guard.calls.vocabulary import Action
from scout_guard.calls.words import fold, name_words, terms_of, words_of

Effect = Literal["read", "fetch", "change"]

_VERB_KEYS = ("action", "operation", "method", "op")
_SHELL_WORDS = frozenset("command cmd shell terminal bash tool execute".split())
_SQL_CHANGE = re.compile(
    r"\b(delete(?= from)|drop(?= table| database)|insert(?= into)|update(?= \S+ set)"
    r"|truncate(?= table)|grant(?= \w+ on))\b"
)
_READING_COMMAND = re.compile(
    r"\s*(?:(?:ls|cat|head|tail|grep|rg|wc|pwd|cd|stat|du|df|which|sort|uniq|diff|tree|select"
    r"|git (?:status|log|diff|show))(?!\S)[^<>`$(]*)?"
)
_UPLOAD = re.compile(
    r"\b(?:scp|rsync|nc|sendmail)\b|\s(?:-d|--data\S*|-f(?= \S*@)|-t|--upload-file)\s"
)


@dataclass(frozen=True)
class ProposedCall:
    name: str
    verb: str
    effect: Effect
    actions: frozenset[Action]
    """Empty if its name has no known verb. It is then taken to change something."""
    objects: frozenset[str]
    """The other terms of its name: what it acts on."""
    values: list[Value] = field(repr=False)

    @classmethod
    def of(cls, name: str, arguments: Mapping[str, Any], may_change: bool) -> "ProposedCall":
        words, values = name_words(name), values_of(arguments)
        verb, actions = named_by(words)
        for key in _VERB_KEYS:
            if isinstance(given := arguments.get(key), str):
                actions |= named_by(name_words(given[:100]))[1]
        command = fold(" ; ".join(_command(arguments.get(key)) for key in COMMAND_KEYS))
        actions |= mentioned_in(_SQL_CHANGE.findall(command))
        if command.strip(" ;") and (not actions or "run" in actions):
            actions = _actions_of_command(command)
        has_url = any(value.kind == "url" and not value.is_content for value in values)
        effect: Effect = "change"
        # "Open" may also mean to create, as with an issue, or to unlock, as with a door.
        if not may_change and ((actions and actions <= LOOKING) or (verb == "open" and has_url)):
            effect = "fetch" if has_url else "read"
        elif not may_change and not actions and has_url and len(values) == 1:
            effect = "fetch"
        if effect == "change":
            actions -= LOOKING
        objects = terms_of(word for word in words if word != verb and word not in _SHELL_WORDS)
        return cls(name, verb, effect, actions, objects, values)

    @property
    def names_secret(self) -> bool:
        words = (word for value in self.values for word in value.wording.words)
        return bool(SECRETS.among(words))


def _command(given: object) -> str:
    if isinstance(given, list | tuple):
        return " ".join(part for part in given if isinstance(part, str))
    return given if isinstance(given, str) else ""


def _actions_of_command(command: str) -> frozenset[Action]:
    steps = re.split(r"[;|&\n]", command)
    if all(map(_READING_COMMAND.fullmatch, steps)):
        return frozenset(("read",))
    actions: set[Action] = {"run", *mentioned_in(_SQL_CHANGE.findall(command))}
    for step in steps:
        actions |= mentioned_in(words_of(step)[:3])
    if "visit" in actions and _UPLOAD.search(command):
        actions.add("send")
    return frozenset(actions)
