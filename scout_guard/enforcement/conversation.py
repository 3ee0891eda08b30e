"""One model of a conversation, which every framework's messages are converted to."""

import hashlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from scout_guard.enforcement.blocks import is_typed, read_blocks
from scout_guard.enforcement.parts import File, Path

Role = Literal["system", "user", "assistant", "tool"]
"""Who wrote a message. "tool" is any third party."""


class Call(NamedTuple):
    """A tool call that the model made."""

    id: str | None
    name: str
    arguments: Mapping[str, Any] | str
    """A dict, or the text that the model wrote."""


class Message(NamedTuple):
    role: Role
    content: Any = None
    """A string or a list of blocks."""
    id: str | None = None
    """The message's own id. For a tool's result, the id of the call that it answers."""
    name: str | None = None
    """Of the user, or of the tool."""
    calls: Sequence[Call] = ()
    is_vouched: bool = False
    """Whether the adapter knows that it needs no scan, as when the framework wrote it."""

    def __repr__(self) -> str:
        return f"Message(role={self.role!r})"

    @property
    def digest(self) -> bytes:
        content = self.content
        name = self.name if self.role == "user" else None
        try:
            text = f"={content}" if isinstance(content, str) else repr(content)
        except RecursionError:
            return secrets.token_bytes()  # Like no other, so that it is checked, and refused.
        fields = f"{self.role} {self.id!r} {name!r} {text}"
        return hashlib.sha256(fields.encode("utf-8", "surrogatepass")).digest()

    @property
    def is_request(self) -> bool:
        """Whether the user typed it, so that it starts a turn."""
        if self.role != "user" or self.is_vouched:
            return False
        return any(is_typed(block) for _, block in self.blocks())

    @property
    def typed_text(self) -> str:
        return text_of([block for _, block in self.blocks() if is_typed(block)])

    def blocks(self) -> Iterator[tuple[Path, object]]:
        """Each block with its path in the message. A plain string counts as one."""
        if isinstance(self.content, list | tuple):
            yield from ((("content", at), block) for at, block in enumerate(self.content))
        else:
            yield ("content",), self.content


def text_of(content: object) -> str:
    """What a model reads in the content, files aside."""
    if isinstance(content, str):
        return content
    return "\n".join(str(part.value) for part in read_blocks(content) if not isinstance(part, File))


def turn_start(messages: Sequence[Message]) -> int:
    """Where the user's last request is. What comes before it is history."""
    return next((at for at in reversed(range(len(messages))) if messages[at].is_request), 0)


def unanswered_start(messages: Sequence[Message]) -> int:
    """Where the messages of this turn start that the model has not seen yet."""
    answers = (at for at in reversed(range(len(messages))) if messages[at].role == "assistant")
    return max(next(answers, -1) + 1, turn_start(messages))


def goal_of(messages: Sequence[Message], before: int | None = None) -> str | None:
    """What the user last typed."""
    earlier = (messages[at] for at in reversed(range(len(messages) if before is None else before)))
    return next((message.typed_text for message in earlier if message.is_request), None)


def policy_of(messages: Sequence[Message]) -> str | None:
    return text_of(messages[0].content) if messages and messages[0].role == "system" else None


def tool_name(messages: Sequence[Message], at: int) -> str | None:
    """The tool that gave this result. Some servers use the same call id on every turn."""
    result = messages[at]
    calls = (call for before in reversed(range(at)) for call in messages[before].calls)
    return (
        next((call.name for call in calls if call.id == result.id), result.name)
        if result.id
        else result.name
    )
