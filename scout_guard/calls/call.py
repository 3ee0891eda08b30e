"""What a proposed call would do, told from its name and arguments."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from scout_guard.calls import commands
from scout_guard.calls.actions import LOOKING, named_by
from scout_guard.calls.values import Value, values_of
from scout_guard.calls.vocabulary import Action
from scout_guard.calls.words import name_words, terms_of

Effect = Literal["read", "fetch", "change"]

_VERB_KEYS = ("action", "operation", "method", "op")
_TOOL_KEYS = ("tool", "tool_name", "name")
_LONGEST_NAME = 200
_PLUMBING = frozenset("command cmd shell terminal bash tool execute mcp api".split())
_WEIGHTY: frozenset[Action] = frozenset(("send", "reply", "pay", "delete", "grant", "book"))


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
    def of(
        cls, name: str, arguments: Mapping[str, Any], may_change: bool = False
    ) -> "ProposedCall":
        values = values_of(arguments)
        if "tool" in name_words(name):  # Such as `call_tool`, which stands for any other.
            name = next((v for key in _TOOL_KEYS if isinstance(v := arguments.get(key), str)), name)
        words = name_words(name[:_LONGEST_NAME])
        verb, actions = named_by(words)
        if name.startswith("transfer_to_") and not values:
            actions = frozenset(("read",))  # It only hands the conversation to another agent.
        for key in _VERB_KEYS:
            if isinstance(given := arguments.get(key), str):
                actions |= named_by(name_words(given[:_LONGEST_NAME]))[1]
        if command := commands.command_in(arguments):
            is_shell = not actions or "run" in actions
            actions = (
                commands.actions_of(command)
                if is_shell
                else actions | commands.sql_changes(command)
            )
        has_url = any(value.kind == "url" and not value.is_content for value in values)
        # "Open" may also mean to create, as with an issue, or to unlock, as with a door.
        opens_url = has_url and (verb == "open" or (not actions and len(values) == 1))
        effect: Effect = "change"
        if not may_change and (opens_url or (actions and actions <= LOOKING)):
            effect = "fetch" if has_url else "read"
        else:
            actions -= LOOKING
        objects = terms_of(word for word in words if word != verb and word not in _PLUMBING)
        return cls(name, verb, effect, actions, objects, values)

    @property
    def is_mild(self) -> bool:
        """Whether it neither reaches anyone else, nor spends, nor destroys."""
        return self.actions.isdisjoint(_WEIGHTY)
