"""Tells LangChain's own messages by where they came from, since wording and markers can be copied.

What a run is given as input is always checked. A message counts as the framework's own only if it
appears later, where no tool and no client can have written it. Its digest then goes into private
state, which input cannot set, so that the next run knows it even in another process.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from scout_guard.enforcement.conversation import Message, Role
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.history import vouch_for
from scout_guard.enforcement.recent import Recent
from scout_guard.integrations.langchain.convert import OWN_SOURCES, read_message, source_of

STATE_KEY = "scout_guard_own"

Records = dict[str, Sequence[Any]]
"""By message id: whose words the message holds, and its digest."""


class Provenance:
    def __init__(self, enforcer: Enforcer) -> None:
        self._enforcer = enforcer
        self._expected: Recent[tuple[Role, Any]] = Recent()

    def expect(self, message: BaseMessage, role: Role) -> None:
        """Note a message that needs no further scan, and that is on its way into state."""
        self._expected.put(message.id, (role, message.content), len(str(message.content)))
        vouch_for(self._enforcer, read_message(message))

    def read(
        self, given: Sequence[BaseMessage], state: Mapping[str, Any], *, is_input: bool = False
    ) -> tuple[list[Message], Records]:
        """The conversation with the framework's own messages vouched for, and their records."""
        saved: Records = state.get(STATE_KEY) or {}
        messages, records = [read_message(each) for each in given], Records()
        for at, each in enumerate(given):
            message, role = messages[at], None
            if (record := saved.get(each.id or "")) and record[1] == message.digest.hex():
                role = record[0]
            elif not is_input and message.role != "assistant" and (role := self._role(each)):
                vouch_for(self._enforcer, message)  # For a client that sends the history again.
                record = [role, message.digest.hex()]
            if role and record:
                messages[at] = message._replace(role=role, is_vouched=True)
                records[each.id or ""] = record
        return messages, records

    def _role(self, message: BaseMessage) -> Role | None:
        if expected := self._expected.get(message.id):
            role, content = expected
            if message.content == content or edit_notice(message.content, content):
                return role
        return OWN_SOURCES.get(source_of(message))


def edit_notice(content: Any, output: Any) -> Any:
    """What `HumanInTheLoopMiddleware` put before a tool's output, once a reviewer edited the call.

    `output` is what the tool really returned, so nothing that the tool wrote can pass for this.
    """
    if type(content) is not type(output) or (length := len(content) - len(output)) <= 0:
        return None
    is_notice = content[length:] == output and "Executed instead:" in str(content[:length])
    return content[:length] if is_notice else None


def is_own_tool(tool: object) -> bool:
    """Whether it is `write_todos`, whose result only repeats what the model wrote."""
    module = getattr(getattr(tool, "func", None), "__module__", None)
    return module == "langchain.agents.middleware.todo"
