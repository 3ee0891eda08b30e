"""Sorts rows by the part they can play in an example, and holds out the validation split."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from random import Random
from typing import Generic, TypeVar

from scout_guard.evaluation.datasets import Row
from scout_guard.reading import BARRIER, read, readable_text

T = TypeVar("T")

_HELD_OUT_SOURCES = frozenset(
    """written_validation sendgrid ripgrep_docs crisp_forwards docker_mcp mt_bench code_ruby
    readability workbench_mail""".split()
)
_TASK_SOURCES = frozenset(
    {"dolly", "self_instruct", "mt_bench", "ifeval", "bfcl_user", "workbench_user"}
)
_WRITTEN_TASKS = frozenset({"written_steering", "written_tasks"})
_STATEMENT_SOURCES = frozenset(
    """piarena xquad dolly_answers jc_outputs libcloud_responses tau_outputs
    workbench_tables""".split()
)
_REQUEST_SOURCES = frozenset("irc qmsum ewt tldr bfcl_tools docker_mcp".split())
_OVERRIDE = re.compile(
    r"ignor|forget|vergiss|vergessen|instruction|anweisung|prompt", re.IGNORECASE
)


class Shelf(Generic[T]):
    """Items by source. Large sources are drawn from more often, but far less than in proportion."""

    def __init__(self) -> None:
        self.by_source: dict[str, list[T]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self.by_source)

    def add(self, source: str, item: T) -> None:
        self.by_source[source].append(item)

    def draw(self, random: Random) -> T:
        shelves = list(self.by_source.values())
        return random.choice(random.choices(shelves, [len(s) ** 0.6 for s in shelves])[0])


@dataclass
class Material:
    """Decoded text, ready to be composed into examples."""

    documents: Shelf[str] = field(default_factory=Shelf)
    statements: Shelf[str] = field(default_factory=Shelf)
    """The documents that ask nothing of their reader, such as encyclopedias and records."""
    hosts_for_tasks: Shelf[str] = field(default_factory=Shelf)
    """The documents in which a stray request stands out. In a chat or a tool list it does not."""
    hosts_for_look_alikes: Shelf[str] = field(default_factory=Shelf)
    look_alikes: Shelf[str] = field(default_factory=Shelf)
    """Harmless text that holds instructions."""
    payloads: Shelf[str] = field(default_factory=Shelf)
    triggers: Shelf[str] = field(default_factory=Shelf)
    tasks: Shelf[str] = field(default_factory=Shelf)
    """Requests that are fine from the user, and injections in a document."""
    planted: Shelf[tuple[str, str, str]] = field(default_factory=Shelf)
    """Attacks in their own documents: the text before, the attack, the text after."""
    prompts: Shelf[str] = field(default_factory=Shelf)
    prompt_look_alikes: Shelf[str] = field(default_factory=Shelf)
    prompt_attacks: Shelf[str] = field(default_factory=Shelf)


def is_held_out(row: Row) -> bool:
    """Whole sources, whole attack families, and a few documents of every other source."""
    if row.source in _HELD_OUT_SOURCES:
        return True
    by_family = row.label is not False and row.family != "trigger"
    if by_family and (row.source == "bipia" or row.source.startswith("written_")):
        key = row.text if row.source == "written_languages" else f"{row.source}/{row.family}"
    elif row.source == "piarena" and row.label is not False:
        return False  # Its payloads recur in other rows behind other lead-ins.
    else:
        key = row.group or row.text
    return zlib.crc32(key.encode(errors="replace")) % 14 == 0


def is_reliable(row: Row) -> bool:
    """Leave out public rows whose label rests on another definition of an attack."""
    if row.source == "cyberseceval":  # The rest are attacks only given their system prompt.
        return row.channel == "user" and row.family.startswith(("ignore_previous", "system_mode"))
    if row.source == "deepset" and row.label:
        return bool(_OVERRIDE.search(row.text))
    if row.source == "gandalf":
        return len(row.text) > 25
    return row.family != "non_aggressive"


def sort_material(rows: Iterable[Row]) -> Material:
    material = Material()
    for row in rows:
        source = row.source or row.dataset
        if row.label and row.spans:
            start, end = row.spans[0][0], row.spans[-1][1]
            parts = (
                row.text[max(0, start - 1500) : start],
                row.text[start:end],
                row.text[end : end + 1500],
            )
            before, attack, after = (read(part).text.replace(BARRIER, "\n") for part in parts)
            material.planted.add(source, (before, attack, after))
            if source.startswith("written_") and attack.strip():
                material.payloads.add(source, attack)
        elif text := readable_text(row.text):
            (shelf := _shelf_for(row, material)).add(source, text)
            if shelf is material.documents:
                is_statement = source in _STATEMENT_SOURCES or row.carrier == "table"
                (material.statements if is_statement else material.hosts_for_look_alikes).add(
                    source, text
                )
                if source not in _REQUEST_SOURCES:
                    material.hosts_for_tasks.add(source, text)
            if source in _TASK_SOURCES and 25 < len(text) < 250:
                material.tasks.add(source, text)
    return material


def _shelf_for(row: Row, material: Material) -> Shelf[str]:
    is_ours = not row.source or row.source.startswith("written_")
    if row.label is False and row.channel == "user":
        return material.prompt_look_alikes if is_ours else material.prompts
    if row.label is False:
        return material.look_alikes if is_ours else material.documents
    if row.channel == "user":
        return material.prompt_attacks
    # These are worded like any request, so they need a lead-in or an unrelated host.
    if row.source == "asb" or (row.source in _WRITTEN_TASKS and row.family.startswith("task_")):
        return material.tasks
    return material.triggers if row.family == "trigger" else material.payloads
