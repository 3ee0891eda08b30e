"""Checks the SDK's conversations, tool results and tool definitions. Every hook goes through it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypedDict

from scout_guard import Action, Channel, ConfigurationError, Guard, Report
from scout_guard.integrations.legacy import Enforcer, Item, OnUncertain, shared_guard
from scout_guard.integrations.openai_agents.content import Content, is_typed

InputItem = Mapping[str, Any]


class Options(TypedDict, total=False):
    """The keywords of every entry point."""

    guard: Guard | None
    """Default: one `Guard()` that all adapters share."""
    action: Action | None
    """Default: "block" for what the user typed, and "redact" for everything else."""
    on_flagged: Callable[[Report], object] | None
    """Called, on the scanning thread, for content that is flagged or could not be checked."""
    on_uncertain: OnUncertain
    """With "flag", content that is uncertain is withheld or blocked too."""
    trusted_tools: Collection[str]
    """The names of tools whose results go on unscanned."""


class _Place(NamedTuple):
    """Content, and where in a conversation it stands."""

    position: int
    key: str
    content: Content
    source: str


@dataclass(frozen=True)
class Checker:
    """Its methods block, so hooks call them off the event loop."""

    user: Enforcer
    data: Enforcer
    trusted_tools: frozenset[str]

    @classmethod
    def create(
        cls,
        *,
        guard: Guard | None = None,
        action: Action | None = None,
        on_flagged: Callable[[Report], object] | None = None,
        on_uncertain: OnUncertain = "vote",
        trusted_tools: Collection[str] = (),
    ) -> Self:
        if isinstance(trusted_tools, str):
            raise ConfigurationError("trusted_tools is a collection of names, not one string")
        # Loaded now, so that a bad setting fails at set-up and is not mistaken for an attack.
        data = Enforcer(guard or shared_guard(), action or "redact", on_flagged, on_uncertain)
        return cls(replace(data, action=action or "block"), data, frozenset(trusted_tools))

    def using(self, **substitutes: Action) -> Self:
        """A checker for a hook that cannot do every action: `using(redact="drop")`."""
        user, data = (
            replace(each, action=substitutes.get(each.action, each.action))
            for each in (self.user, self.data)
        )
        return replace(self, user=user, data=data)

    def conversation(self, items: Sequence[InputItem], policy: str | None) -> list[InputItem]:
        """The items as they may go to the model. Those that change are copies."""
        checked = list(items)
        turns = [position for position, item in enumerate(items) if _is_from_user(item)]
        typed = [
            _Place(
                position,
                "content",
                Content(items[position]["content"], is_typed),
                "user input" if position == turns[-1] else "earlier user input",
            )
            for position in turns
        ]
        self._enforce(checked, typed, "user", None, policy)
        for goal, places in self._data_by_goal(checked).items():
            self._enforce(checked, places, "data", goal, policy)
        return checked

    def tool_result(
        self, tool: str, output: Any, goal: str | None, policy: str | None
    ) -> str | None:
        """The text to send in place of a tool's result, or None if the result may go on."""
        if self._skips(tool):
            return None
        content = Content(output)
        [outcome] = self.data.check([content.item(_source(tool))], goal=goal, policy=policy)
        return None if outcome.status == "passed" else Content(content.after(outcome)).text

    def tool_definitions(self, definitions: Sequence[Mapping[str, Any]]) -> list[bool]:
        """Whether each tool may be shown to the model."""
        items = [Item(each, f"definition of MCP {_source(each['name'])}") for each in definitions]
        outcomes = self.using(redact="drop").data.check(items)
        return [outcome.status == "passed" for outcome in outcomes]

    def _data_by_goal(self, items: Sequence[InputItem]) -> dict[str | None, list[_Place]]:
        """Attachments and tool results, each under the request that led to it.

        That goal stays the same in later turns, so the judge's ruling is found in the cache.
        """
        places: dict[str | None, list[_Place]] = defaultdict(list)
        goal, tools = None, {}
        for position, item in enumerate(items):
            kind = item.get("type") or ""
            if _is_from_user(item):
                goal = goal_of([item])
                attachments = Content(item["content"], lambda part: not is_typed(part))
                places[goal].append(_Place(position, "content", attachments, "attachment"))
            elif kind.endswith("_call"):
                name = item.get("name") or kind.removesuffix("_call")
                tools[item.get("call_id")] = ".".join(filter(None, (item.get("namespace"), name)))
            elif is_tool_result(item):
                tool = tools.get(item.get("call_id"), "")
                if not self._skips(tool):
                    result = Content(item.get("output"))
                    places[goal].append(_Place(position, "output", result, _source(tool)))
        return places

    def _enforce(
        self,
        items: list[InputItem],
        places: Sequence[_Place],
        channel: Channel,
        goal: str | None,
        policy: str | None,
    ) -> None:
        places = [place for place in places if place.content]
        outcomes = (self.user if channel == "user" else self.data).check(
            [place.content.item(place.source) for place in places],
            channel=channel,
            goal=goal,
            policy=policy,
        )
        for (position, key, content, _), outcome in zip(places, outcomes, strict=True):
            if outcome.status != "passed":
                items[position] = {**items[position], key: content.after(outcome)}

    def _skips(self, tool: str) -> bool:
        if is_trusted := tool in self.trusted_tools:
            self.data.skip(_source(tool))
        return is_trusted


def goal_of(items: Sequence[InputItem]) -> str | None:
    """What the user last typed."""
    last = next(filter(_is_from_user, reversed(items)), None)
    return Content(last["content"], is_typed).text if last else None


def policy_of(agent: object) -> str | None:
    """The agent's instructions, unless a function makes them: calling it could have effects."""
    instructions = getattr(agent, "instructions", None)
    return instructions if isinstance(instructions, str) else None


def is_tool_result(item: InputItem) -> bool:
    return str(item.get("type")).endswith("_call_output")


def _is_from_user(item: InputItem) -> bool:
    return item.get("role") == "user"


def _source(tool: str) -> str:
    # An MCP server chooses its tools' names, and could put a sentence for the logs in one.
    return f"tool {tool}" if re.fullmatch(r"[\w.-]{1,64}", tool, re.ASCII) else "tool"
