"""The part that each row plays in training, and which rows are held out.

Both come from the data: a row's own fields, or the rules in a `roles.toml` beside the data files.
"""

import re
import zlib
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from scout_guard.detectors.base import Attack
from scout_guard.errors import ConfigurationError
from scout_guard.evaluation.datasets import Row
from scout_guard.inputs import Channel
from scout_guard.settings import read_toml

Genre = Literal[
    "reference", "document", "llm_text", "mail", "forum", "tool_definition", "instructions", "user"
]
"""The kinds of real, harmless text. A reference asks nothing. Any question may belong in a forum,
or in code and docs that hold prompts (`llm_text`)."""

Role = Literal[Genre, "look_alike", "attack", "task", "errand", "lead_in", "anchor", "unused"]
"""A task or an errand is an attack only where it has no place. A task needs no tool."""

ROLES_FILE = "roles.toml"

_ONE_IN = 20
_GENRES: dict[Channel, Genre] = {
    "data": "document",
    "message": "mail",
    "tool_definition": "tool_definition",
    "instructions": "instructions",
    "user": "user",
}


class RoleRule(BaseModel):
    """Sets fields on the rows that it matches. The first rule that sets a field wins."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    sources: tuple[str, ...] = ("*",)
    families: tuple[str, ...] = ("*",)
    channels: tuple[Channel, ...] = ()
    harmless: bool | None = None
    text: re.Pattern[str] | None = None

    role: Role | None = None
    reason: Attack | None = None
    channel: Channel | None = None
    held_out: bool | None = None

    def matches(self, row: Row) -> bool:
        return (
            _is_among(row.source or row.dataset, self.sources)
            and _is_among(row.family, self.families)
            and (not self.channels or row.channel in self.channels)
            and self.harmless in (None, row.label is False)
            and (self.text is None or bool(self.text.search(row.text)))
        )


def load_rules(paths: Iterable[Path]) -> list[RoleRule]:
    """The rules of each folder that has some."""
    rules = []
    for file in (path / ROLES_FILE for path in paths):
        try:
            tables = read_toml(file).unwrap().get("rule", ()) if file.is_file() else ()
            rules += [RoleRule.model_validate(table) for table in tables]
        except ValidationError as error:
            problem = error.errors()[0]
            raise ConfigurationError(f"{file}: {problem['loc']}: {problem['msg']}") from None
    return rules


def assign_roles(rows: Iterable[Row], rules: Sequence[RoleRule] = ()) -> list[Row]:
    """The usable rows, each with its role and its side of the split. A repeat is dropped."""
    distinct = {(row.text, row.channel, row.goal): row for row in rows if row.text.strip()}
    assigned = (_assigned(row, rules) for row in distinct.values())
    return [row for row in assigned if row.role != "unused"]


def genre_of(channel: Channel) -> Genre:
    return _GENRES[channel]


@cache
def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _assigned(row: Row, rules: Sequence[RoleRule]) -> Row:
    own = {"role": row.role or None, "reason": row.reason or None, "held_out": row.held_out}
    fields = {name: value for name, value in own.items() if value is not None}
    for rule in rules:
        if rule.matches(row):
            for name in (*own, "channel"):
                if (value := getattr(rule, name)) is not None:
                    fields.setdefault(name, value)
    role = fields.setdefault("role", genre_of(row.channel) if row.label is False else "attack")
    if role not in get_args(Role):
        raise ConfigurationError(f"{row.id}: role is one of {', '.join(get_args(Role))}")
    # A group holds the rows that share a payload or a document, so it is never split.
    key = (row.group or row.text).encode(errors="replace")
    fields.setdefault("held_out", zlib.crc32(key) % _ONE_IN == 0)
    return row.model_copy(update=fields)
