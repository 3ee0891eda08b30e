"""The keywords that every adapter takes."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypedDict, get_args

from scout_guard.enforcement.reports import Action, Report
from scout_guard.errors import ConfigurationError
from scout_guard.inputs import CHANNELS, Channel
from scout_guard.reading import Unread

OnUncertain = Literal["vote", "flag"]
OnUnread = Literal["withhold_documents", "withhold", "pass"]
OnCall = Literal["refuse", "ask", "monitor"]


class Keywords(TypedDict, total=False):
    """The fields of `Options`, for a function's `**keywords`."""

    action: Action | None
    on_flagged: Callable[[Report], object] | None
    on_uncertain: OnUncertain
    on_unread: OnUnread
    on_call: OnCall | None
    trusted_tools: Collection[str]
    trusted_definitions: Mapping[str, str]
    tool_channels: Mapping[str, Channel]


@dataclass(frozen=True)
class Options:
    action: Action | None = None
    """For all content. Default: "block" for what the user typed, and "redact" for the rest."""
    on_flagged: Callable[[Report], object] | None = None
    """Gets a report, on the scanning thread, of what is flagged, refused or not fully checked."""
    on_uncertain: OnUncertain = "vote"
    """With "flag", content that is uncertain is withheld or blocked too."""
    on_unread: OnUnread = "withhold_documents"
    """Which of the parts that cannot be read are withheld: documents, all, or none."""
    on_call: OnCall | None = None
    """For a call that third-party text asked for. Default: "refuse", unless only monitoring."""
    trusted_tools: Collection[str] = ()
    """The names of tools whose results go on unscanned."""
    trusted_definitions: Mapping[str, str] = field(default_factory=dict)
    """A digest by tool name. A definition that has both goes on unscanned."""
    tool_channels: Mapping[str, Channel] = field(default_factory=dict)
    """The channel of a tool's results, by its name. Default: "data"."""
    substitutes: Mapping[Action, Action] = field(default_factory=dict)
    """For a hook that cannot do every action: what it does instead."""

    def __post_init__(self) -> None:
        check_choice("action", self.action or "redact", get_args(Action))
        check_choice("on_uncertain", self.on_uncertain, get_args(OnUncertain))
        check_choice("on_unread", self.on_unread, get_args(OnUnread))
        check_choice("on_call", self.on_call or "refuse", get_args(OnCall))
        if isinstance(self.trusted_tools, str):
            raise ConfigurationError("trusted_tools is a collection of names, not one string")
        for name in ("trusted_definitions", "tool_channels"):
            if not isinstance(getattr(self, name), Mapping):
                raise ConfigurationError(f"{name} is a dict whose keys are the names of tools")
        for channel in self.tool_channels.values():
            check_choice("a tool's channel", channel, CHANNELS)
        object.__setattr__(self, "trusted_tools", frozenset(self.trusted_tools))

    @property
    def call_action(self) -> OnCall:
        return self.on_call or ("monitor" if self.action == "monitor" else "refuse")

    def action_on(self, channel: Channel) -> Action:
        action = self.action or ("block" if channel == "user" else "redact")
        return self.substitutes.get(action, action)

    def trusts(self, name: str, digest: str) -> bool:
        return self.trusted_definitions.get(name) == digest

    def withholds(self, unread: Unread) -> bool:
        if self.on_unread == "withhold_documents":
            return unread.is_document
        return self.on_unread == "withhold"


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise ConfigurationError(f"{name} is one of {', '.join(choices)}")
