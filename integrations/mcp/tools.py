"""The server's tools as last listed: which of them the client may see and call."""

from collections.abc import Sequence
from typing import Any

from scout_guard.enforcement.definitions import ToolDefinition, check_definitions
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.reports import Origin, Report, log


class Tools:
    def __init__(self, enforcer: Enforcer) -> None:
        self._enforcer = enforcer
        self._digests: dict[str, str] = {}
        self._is_hidden: dict[str, bool] = {}
        self.schemas: dict[str, Any] = {}
        """Of the tools listed since the server last announced a change."""

    def screen(self, listed: Sequence[Any]) -> list[Any]:
        """Those that may be shown. It blocks while new and changed definitions are scanned."""
        tools = [t for t in listed if isinstance(t, dict) and isinstance(t.get("name"), str)]
        definitions = [ToolDefinition.of(tool) for tool in tools]
        reports = check_definitions(self._enforcer, definitions)
        hidden = {t["name"] for t, r in zip(tools, reports, strict=True) if r.status != "passed"}
        for tool, definition, report in zip(tools, definitions, reports, strict=True):
            name, digest = tool["name"], definition.digest
            if self._digests.get(name, digest) != digest:
                log.warning("%r has changed; its digest is now %s", report.source, digest)
            self._is_hidden[name] = name in hidden
            self._digests[name], self.schemas[name] = digest, definition.parameters
        return [tool for tool in tools if tool["name"] not in hidden]

    def may_call(self, name: str, could_list: bool) -> bool:
        """A tool that the server does not list may be called: no model has read a word of it."""
        is_monitoring = self._enforcer.options.action == "monitor"
        if is_monitoring or (could_list and not self._is_hidden.get(name)):
            return True
        origin = Origin("call", name, digest=self._digests.get(name))
        why = "did not pass" if could_list else "could not be listed"
        log.warning("%r is refused: its definition %s", str(origin), why)
        action = self._enforcer.options.action_on("tool_definition")
        self._enforcer.report(Report(origin, "tool_definition", action, "refused"))
        return False
