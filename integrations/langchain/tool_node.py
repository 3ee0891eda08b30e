"""A `ToolNode` for graphs that are built by hand."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Unpack

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from scout_guard import Guard, ScoutGuardError
from scout_guard.enforcement.options import Keywords
from scout_guard.integrations.defaults import make_enforcer
from scout_guard.integrations.langchain.tools import ToolGuard


class GuardedToolNode(ToolNode):
    """A `ToolNode` that checks each call before it runs, and each result before it is saved.

    Args:
        handle_tool_errors: As for `ToolNode`, whose default applies without it. So are `name`,
            `tags` and `messages_key`.
    """

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        name: str = "tools",
        tags: list[str] | None = None,
        handle_tool_errors: Any = None,
        messages_key: str = "messages",
        guard: Guard | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        self._guard = ToolGuard(make_enforcer(guard, **options), _raise, messages_key)
        errors = {} if handle_tool_errors is None else {"handle_tool_errors": handle_tool_errors}
        super().__init__(
            tools,
            name=name,
            tags=tags,
            messages_key=messages_key,
            wrap_tool_call=self._guard.wrap,
            awrap_tool_call=self._guard.awrap,
            **errors,
        )

    @property
    def safe_tools(self) -> list[BaseTool]:
        """The tools whose definitions passed, for `model.bind_tools`. The others never run."""
        shown, refusal = self._guard.shown(list(self.tools_by_name.values()))
        if refusal:
            raise refusal
        return shown


def _raise(_: BaseMessage, refusal: ScoutGuardError) -> NoReturn:
    raise refusal
