"""Tool definitions: one form for all formats, a digest to trust them by, and their check."""

import hashlib
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel

from scout_guard.enforcement.bundles import Bundle
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.parts import Field, Item
from scout_guard.enforcement.reports import Origin, Report
from scout_guard.errors import ConfigurationError
from scout_guard.results import ScanResult

_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema")
_NOT_SHOWN = ("type", "icons", "_meta", "meta", "execution", "cache_control")
"""Keys of a definition that are for the client, and that no model reads."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolScanResult(ScanResult):
    """The result of `Guard.scan_tool`."""

    text: str = field(repr=False)
    """The definition as JSON, which the offsets index."""
    digest: str
    """Of the name, description and input schema, as `trusted_definitions` takes it."""

    def to_dict(self, *, route: bool = False, redacted: bool = False) -> dict[str, Any]:
        """A form for JSON. It holds `text` only if `redacted` is asked for."""
        result = ScanResult.to_dict(self, route=route, redacted=redacted)
        return {name: value for name, value in result.items() if name != "text" or redacted}


@dataclass(frozen=True, repr=False)
class ToolDefinition:
    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    extras: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else a client may show the model, such as a title or an output schema."""
    annotations: Mapping[str, Any] = field(default_factory=dict)
    """MCP's hints, such as `readOnlyHint`."""

    @classmethod
    def of(cls, tool: Any) -> Self:
        """From an MCP, OpenAI or Anthropic definition, a framework's tool, or a function."""
        if isinstance(tool, cls):
            return tool
        given = dict(_fields(tool))
        for wrapper in ("function", "custom"):
            # Beside a name it is no wrapper, and must not replace what the model reads.
            if "name" not in given and isinstance(given.get(wrapper), Mapping):
                given |= given.pop(wrapper)
        name, description = given.pop("name", None), given.pop("description", None)
        if name is None and description is None:  # A provider's own tool has only a type or a key.
            name = given.get("type") or next(iter(given), None)
        if not isinstance(name, str):
            raise ConfigurationError("a tool's definition needs a name")
        key = next((key for key in _SCHEMA_KEYS if isinstance(given.get(key), Mapping)), None)
        # Frameworks add an empty `properties`, which must not change the digest.
        schema = {k: v for k, v in given.pop(key, {}).items() if k != "properties" or v}
        hints = given.get("annotations")
        extras = {k: v for k, v in given.items() if k not in _NOT_SHOWN and _has_text(v)}
        hints = hints if isinstance(hints, Mapping) else {}
        return cls(name, str(description or ""), schema, extras, hints)

    @cached_property
    def digest(self) -> str:
        """The same in every format, so it leaves out the extras, which only some formats have."""
        core = [self.name, self.description, self.parameters]
        canonical = json.dumps(core, sort_keys=True, default=str)
        return f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"

    @property
    def shown(self) -> dict[str, Any]:
        """All that a model may read."""
        core = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return core | {f"{k} " if k in core else k: v for k, v in self.extras.items()}


def scan_tool(scan: Callable[[str], ScanResult], tool: object) -> ToolScanResult:
    definition = ToolDefinition.of(tool)
    text = Bundle([Field((), definition.shown)]).text
    result = scan(text)
    values = {each.name: getattr(result, each.name) for each in fields(ScanResult)}
    return ToolScanResult(**values, text=text, digest=definition.digest)


def check_definitions(
    enforcer: Enforcer, definitions: Sequence[ToolDefinition], thread: str | None = None
) -> list[Report]:
    """A report on each definition. Show the tool only if its `status` is "passed".

    A definition is never redacted, since its author could try again with what is left. Each is
    scanned and reported once, and again when it changes.
    """
    enforcer = enforcer.using(**{**enforcer.options.substitutes, "redact": "drop"})
    scope = enforcer.scope
    reports: dict[int, Report] = {}
    unknown: dict[int, tuple[object, Item]] = {}
    for at, definition in enumerate(definitions):
        is_trusted = enforcer.options.trusts(definition.name, definition.digest)
        key = (scope, definition.digest, repr(definition.extras), is_trusted)
        if report := enforcer.memory.get(key):
            reports[at] = report
            continue
        origin = Origin("definition", definition.name, thread=thread, digest=definition.digest)
        if is_trusted:
            enforcer.skip(origin)
        shown = definition.extras if is_trusted else definition.shown  # The digest has no extras.
        unknown[at] = key, Item.whole(shown or "", origin, "tool_definition")
    outcomes = enforcer.check([item for _, item in unknown.values()])
    for (at, (new_key, _)), outcome in zip(unknown.items(), outcomes, strict=True):
        reports[at] = report = outcome.report
        # A failure may pass, and must not hide the tool for good.
        if report.result and not report.result.route.judge_error:
            enforcer.memory.put(new_key, report, len(definitions[at].description))
    return [reports[at] for at in range(len(definitions))]


def _fields(tool: Any) -> Mapping[Any, Any]:
    """Frameworks' tools are told by their attributes, so that none has to be imported."""
    if isinstance(tool, Mapping):
        return tool
    if hasattr(tool, "params_json_schema"):  # OpenAI Agents SDK
        extras = {"title": getattr(tool, "_mcp_title", None), "output": tool.output_json_schema}
        if hints := getattr(tool, "mcp_annotations", None):
            extras["annotations"] = _fields(hints)
        return _named(tool) | extras | {"parameters": tool.params_json_schema}
    if hasattr(tool, "tool_call_schema"):  # LangChain
        schema = tool.args_schema if isinstance(tool.args_schema, dict) else tool.tool_call_schema
        if not isinstance(schema, dict):
            schema = dict(getattr(schema, "model_json_schema", schema.schema)())
            schema.pop("description", None)  # It repeats the tool's.
        return _named(tool) | {"parameters": schema}
    if hasattr(metadata := getattr(tool, "metadata", tool), "get_parameters_dict"):  # LlamaIndex
        return _named(metadata) | {"parameters": metadata.get_parameters_dict()}
    if isinstance(tool, BaseModel):  # MCP
        return tool.model_dump(mode="json", by_alias=True, exclude_none=True)
    if hasattr(tool, "name"):
        return _named(tool)
    if callable(tool) and hasattr(tool, "__name__"):
        return {"name": tool.__name__, "description": inspect.getdoc(tool)}
    raise ConfigurationError(f"{type(tool).__name__} is not a tool or a tool's definition")


def _named(tool: Any) -> dict[str, Any]:
    return {"name": tool.name, "description": getattr(tool, "description", None)}


def _has_text(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(not str(key).endswith("Hint") or _has_text(v) for key, v in value.items())
    return bool(value) and not isinstance(value, int | float)
