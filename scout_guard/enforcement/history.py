"""Checks a conversation. Each message is scanned and reported once, however often it is sent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from scout_guard.enforcement.blocks import file_name, is_typed, read_blocks, text_type
from scout_guard.enforcement.conversation import Message, goal_of, policy_of, tool_name, turn_start
from scout_guard.enforcement.enforcer import Enforcer, Outcome, first_refusal
from scout_guard.enforcement.notices import WITHHELD
from scout_guard.enforcement.parts import Field, Item, Path, with_replacements
from scout_guard.enforcement.reports import Origin, Report
from scout_guard.errors import ScoutGuardError


class _Verdict(NamedTuple):
    """What is remembered of a message."""

    cleaned: Message | None = None
    """None if the message may go on as it is."""
    blocks: tuple[Report, ...] = ()
    """The reports that blocked it."""


_PASSED = _Verdict()


@dataclass(frozen=True)
class CheckedConversation:
    messages: Sequence[Message]
    """As they may go to the model."""
    changed: Sequence[int]
    """The indexes of those that are not as they came."""
    blocked: Mapping[int, Sequence[Report]]
    file_texts: Sequence[str] = field(default=(), repr=False)
    """From `check_result`: what was extracted from the files that passed as they are."""

    @property
    def refusal(self) -> ScoutGuardError | None:
        """What to raise for this turn. History is only withheld, or it would block every turn."""
        return self.refusal_since(turn_start(self.messages)) if self.blocked else None

    def refusal_since(self, start: int) -> ScoutGuardError | None:
        return first_refusal(r for at, each in self.blocked.items() if at >= start for r in each)


def check_conversation(
    enforcer: Enforcer,
    messages: Sequence[Message],
    *,
    start: int = 0,
    new_from: int | None = None,
    goal: str | None = None,
    policy: str | None = None,
    thread: str | None = None,
) -> CheckedConversation:
    """Check what the user and third parties said.

    Args:
        start: Messages before this index are known to be checked and cleaned.
        new_from: Messages from this index on are checked even if their like has been seen. Without
            ids, that is how the same attack in another conversation gets its own report.
        goal: For messages that no request of the user's comes before.
        policy: Default: the first message, if it is the system's.
    """
    check = _Check(enforcer, list(messages), goal, policy or policy_of(messages), thread)
    for role in ("user", "tool"):  # The user's go first: they are the goals of the others.
        check.run(role, start, len(messages) if new_from is None else new_from)
    return CheckedConversation(check.messages, sorted(check.changed), check.blocked)


def check_result(
    enforcer: Enforcer,
    result: Message,
    *,
    goal: str | None = None,
    policy: str | None = None,
    thread: str | None = None,
) -> CheckedConversation:
    """Check a tool's result as it arrives, before it has a place in the conversation."""
    check = _Check(enforcer, [result], goal, policy, thread, has_places=False)
    check.run("tool", 0, 0)
    return CheckedConversation(check.messages, check.changed, check.blocked, check.file_texts)


def vouch_for(enforcer: Enforcer, message: Message) -> None:
    """Let a message pass whenever it comes back as history."""
    enforcer.memory.put((enforcer.scope, message.digest), _PASSED)


@dataclass
class _Check:
    enforcer: Enforcer
    messages: list[Message]
    goal: str | None
    policy: str | None
    thread: str | None
    has_places: bool = True
    changed: list[int] = field(default_factory=list)
    blocked: dict[int, Sequence[Report]] = field(default_factory=dict)
    file_texts: list[str] = field(default_factory=list)

    def run(self, role: str, start: int, new_from: int) -> None:
        scope, options = self.enforcer.scope, self.enforcer.options
        unknown: list[int] = []
        for at, message in enumerate(self.messages[start:], start):
            if message.role == role and not message.is_vouched:
                if at < new_from and (verdict := self._recall(at, scope)):
                    self._apply(at, verdict)
                else:
                    unknown.append(at)
        items: dict[int, list[Item]] = {}
        for at in unknown:
            message = self.messages[at]
            if role == "user":
                items[at] = list(self._user_items(at))
            elif (tool := tool_name(self.messages, at)) in options.trusted_tools:
                self.enforcer.skip(Origin("tool", tool))
                vouch_for(self.enforcer, message)
            else:
                items[at] = [self._tool_item(at, tool)]
        flat = [item for each in items.values() for item in each]
        outcomes = iter(self.enforcer.check(flat, self.policy) if flat else ())
        for at, each in items.items():
            self._settle(at, each, list(islice(outcomes, len(each))))

    def _recall(self, at: int, scope: str) -> _Verdict | None:
        memory, key = self.enforcer.memory, (scope, self.messages[at].digest)
        return memory.get(key) or memory.get(self._with_goal(key, at))

    def _with_goal(self, key: tuple[str, bytes], at: int) -> tuple[object, ...]:
        """Some servers give every call the same id, so another conversation can hold the same
        message. What served the goal there may be stray here."""
        return *key, hash(self._goal(at + 1))

    def _user_items(self, at: int) -> Iterator[Item]:
        """What the user typed, and then each attachment, which is a third party's."""
        message = self.messages[at]
        fields, blocks = message._asdict(), list(message.blocks())
        typed = [
            part for path, block in blocks if is_typed(block) for part in read_blocks(block, path)
        ]
        name = [Field(("name",), message.name)] if message.name else []
        kind = "user input" if at >= turn_start(self.messages) else "earlier user input"
        yield Item(fields, [*typed, *name], Origin(kind, thread=self.thread, message=at), "user")
        for path, block in blocks:
            if not is_typed(block) and (parts := read_blocks(block, path)):
                origin = Origin("attachment", None, None, file_name(block), self.thread, at)
                yield Item(fields, parts, origin, "data", self._goal(at + 1))

    def _tool_item(self, at: int, tool: str | None) -> Item:
        message = self.messages[at]
        place = at if self.has_places else None
        origin = Origin("tool", tool, message.id, thread=self.thread, message=place)
        channel = self.enforcer.options.tool_channels.get(tool or "", "data")
        parts = read_blocks(message.content, ("content",))
        return Item(message._asdict(), parts, origin, channel, self._goal(at))

    def _goal(self, before: int) -> str | None:
        return goal_of(self.messages, before) or self.goal

    def _settle(self, at: int, items: Sequence[Item], outcomes: Sequence[Outcome]) -> None:
        message, memory, scope = self.messages[at], self.enforcer.memory, self.enforcer.scope
        replacements: dict[Path, object] = {}
        for item, outcome in zip(items, outcomes, strict=True):
            is_withheld = outcome.status == "withheld"
            replacements |= _withheld(message, item) if is_withheld else outcome.replacements
            texts = outcome.file_texts.items()
            self.file_texts += [text for path, text in texts if path not in replacements]
        verdict, kept = _PASSED, message
        if replacements:
            kept = Message(**with_replacements(message._asdict(), replacements))
            verdict = _Verdict(kept, tuple(o.report for o in outcomes if o.report.refusal))
            vouch_for(self.enforcer, kept)
        key, size = (scope, message.digest), len(repr(kept.content)) if replacements else 0
        used_goal = any(o.report.result and o.report.result.route.used_goal for o in outcomes)
        memory.put(self._with_goal(key, at) if used_goal else key, verdict, size)
        self._apply(at, verdict)

    def _apply(self, at: int, verdict: _Verdict) -> None:
        if cleaned := verdict.cleaned:
            message = self.messages[at]
            name = cleaned.name if message.role == "user" else message.name
            self.messages[at] = message._replace(content=cleaned.content, name=name)
            self.changed.append(at)
        if verdict.blocks:
            self.blocked[at] = verdict.blocks


def _withheld(message: Message, item: Item) -> dict[Path, object]:
    """Replacements that put a notice in the item's place."""
    if item.origin.kind != "attachment" or not isinstance(message.content, list | tuple):
        return {("content",): WITHHELD, ("name",): None}
    path = item.parts[0].path[:2]
    block = message.content[path[1]]
    if isinstance(block, Mapping) and block.get("type") == "tool_result":
        # In Anthropic's format a result is a block of a user message, and must keep its call's id.
        ids = {key: block[key] for key in ("type", "tool_use_id") if key in block}
        return {path: ids | {"content": WITHHELD}}
    return {path: {"type": text_type(block), "text": WITHHELD}}
