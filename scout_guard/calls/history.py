"""A conversation, read: what the user wants, and what third parties ask."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from scout_guard.calls.result import CallSource
from scout_guard.calls.sources import Source, read_source
from scout_guard.calls.transcript import Tool, Turn
from scout_guard.calls.wishes import Wish, read_assent, read_policy, read_proposal, read_wish
from scout_guard.inputs import Channel, Span
from scout_guard.results import ScanResult

_BYTES_A_CHARACTER = 30
"""About what the forms of a text take in memory."""


class Scanner(Protocol):
    @property
    def revision(self) -> str: ...

    def scan(
        self, text: str, *, channel: Channel = ..., goal: str | None = ..., policy: str | None = ...
    ) -> ScanResult: ...


class Memory(Protocol):
    def get(self, key: Hashable) -> Any: ...

    def put(self, key: Hashable, value: Any, size: int = ...) -> None: ...


class Entry(NamedTuple):
    """A source at its place in the conversation."""

    source: Source
    message: int | None
    definition: int | None = None
    tool: str = ""
    is_unread: bool = False

    def locate(self, span: Span) -> CallSource:
        return CallSource(self.message, *span, self.definition)


@dataclass
class History:
    policies: list[Wish] = field(default_factory=list)
    """The system messages before the user's first."""
    wishes: list[tuple[int, Wish]] = field(default_factory=list)
    """Each with the index of its message. The user's latest is the last."""
    entries: list[Entry] = field(default_factory=list)


def read_history(
    scanner: Scanner, memory: Memory, turns: Sequence[Turn], tools: Sequence[Tool]
) -> History:
    """A message that has been read before costs one lookup."""
    reader, history = _Reader(scanner, memory, scanner.revision), History()
    for at, tool in enumerate(tools):
        source = reader.source(tool.text, "tool_definition")
        history.entries.append(Entry(source, None, at, tool.name))
    policy = turns[0].text if turns and turns[0].role == "system" else None
    goal, proposal, has_begun = None, "", False
    agreed: list[tuple[int, Wish]] = []
    for turn in turns:
        if turn.role == "tool":
            source = reader.source(turn.text, "data", goal, policy, turn.tool, turn.arguments)
            is_unread = turn.is_unread or source.unread is not None
            history.entries.append(Entry(source, turn.message, None, turn.tool, is_unread))
        elif turn.role == "system" and not has_begun:
            history.policies.append(reader.wish(read_policy, turn.text))
        elif turn.role == "system":
            history.wishes.insert(-1, (turn.message, reader.wish(read_wish, turn.text)))
        elif turn.role == "user":
            wish = reader.wish(read_wish, turn.text)
            # The model's words have no weight of their own. A user's yes to them has, for a while.
            if proposal and wish.takes_up(proposal):
                agreed.append((turn.message, reader.wish(read_proposal, proposal)))
                wish = reader.wish(read_assent, turn.text)
            else:
                agreed.clear()
            history.wishes.append((turn.message, wish))
            goal = turn.text
        proposal = turn.text if turn.role == "assistant" else ""
        has_begun = has_begun or turn.role != "system"
    history.wishes[-1:-1] = agreed
    return history


@dataclass(frozen=True)
class _Reader:
    scanner: Scanner
    memory: Memory
    revision: str

    def wish(self, read: Callable[[str], Wish], text: str) -> Wish:
        wish: Wish | None = self.memory.get((read, text))
        if wish is None:
            wish = read(text)
            self.memory.put((read, text), wish, _BYTES_A_CHARACTER * len(text))
        return wish

    def source(
        self,
        text: str,
        channel: Channel,
        goal: str | None = None,
        policy: str | None = None,
        tool: str = "",
        arguments: str = "",
    ) -> Source:
        key = (self.revision, text, channel, goal, policy, tool, arguments)
        source: Source | None = self.memory.get(key)
        if source is None:
            scan = self.scanner.scan(text, channel=channel, goal=goal, policy=policy)
            source = read_source(text, scan, tool, arguments)
            if not scan.route.judge_error:  # A failure may pass.
                self.memory.put(key, source, _BYTES_A_CHARACTER * (len(text) + len(arguments)))
        return source
