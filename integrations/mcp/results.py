"""Cleans what a server answers. A field that is not known to be the client's alone is scanned."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mcp.types import ErrorData, JSONRPCRequest

from scout_guard.enforcement.blocks import read_blocks
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.notices import WITHHELD
from scout_guard.enforcement.parts import KEYS, Field, Item, Part, is_name
from scout_guard.enforcement.reports import Origin
from scout_guard.inputs import Channel
from scout_guard.integrations.mcp.tools import Tools

Json = dict[str, Any]

_FOR_THE_CLIENT = frozenset(
    "_meta cacheScope capabilities icons inputRequests isError nextCursor protocolVersion "
    "requestState resultType supportedVersions ttlMs".split()
)
_CHANNELS: dict[str, Channel] = {
    "initialize": "tool_definition",
    "server/discover": "tool_definition",
    "prompts/get": "instructions",
    "skills/list": "instructions",
    "skills/get": "instructions",
}


class Withheld(Exception):
    """No result of the right shape is left, so the client gets an error."""


class Results:
    """Its methods block."""

    def __init__(self, enforcer: Enforcer, tools: Tools) -> None:
        self._enforcer, self._tools = enforcer, tools

    def clean(self, request: JSONRPCRequest, result: Json) -> Json:
        method, params = request.method, request.params or {}
        if method in ("tools/call", "tasks/result"):
            return self._tool_result(request, result)
        lists: dict[str, tuple[str, Callable[[list[Any]], list[Any]]]] = {
            "tools/list": ("tools", self._tools.screen),
            "prompts/list": ("prompts", partial(self._listing, "prompt listing")),
            "resources/list": ("resources", partial(self._listing, "resource listing")),
            "resources/templates/list": ("resourceTemplates", partial(self._listing, "template")),
            "resources/read": ("contents", partial(self._resource, str(params.get("uri")))),
            "prompts/get": ("messages", partial(self._prompt, str(params.get("name")))),
        }
        key, clean_list = lists.get(method, ("", list))
        if not key or not isinstance(result.get(key), list):
            return self._fields(method, result)
        rest = {name: value for name, value in result.items() if name != key}
        return self._fields(method, rest) | {key: clean_list(result[key])}

    def clean_error(self, request: JSONRPCRequest | None, error: ErrorData) -> ErrorData:
        fields = error.model_dump(exclude_unset=True, exclude={"code"})
        origin = _tool_origin(request) if request and request.method == "tools/call" else None
        [cleaned] = self._check([Item(fields, _parts(fields), origin or Origin("server error"))])
        return ErrorData(code=error.code, **(cleaned or {"message": WITHHELD}))

    def _tool_result(self, request: JSONRPCRequest, result: Json) -> Json:
        options, origin = self._enforcer.options, _tool_origin(request)
        if (name := tool_name(request)) in options.trusted_tools:
            self._enforcer.skip(origin)
            return result
        channel = options.tool_channels.get(name, "data")
        [cleaned] = self._check([Item(result, _parts(result), origin, channel)])
        return tool_error(WITHHELD) if cleaned is None else cleaned

    def _listing(self, kind: str, entries: list[Any]) -> list[Any]:
        items = [Item(each, _parts(each), Origin(kind), "tool_definition") for each in entries]
        return [entry for entry in self._check(items) if entry is not None]

    def _resource(self, uri: str, contents: list[Any]) -> list[Any]:
        blocks = [{"type": "resource", "resource": content} for content in contents]
        items = [Item(each, read_blocks(each), Origin("resource", document=uri)) for each in blocks]
        cleaned = [block or {"text": WITHHELD} for block in self._check(items)]
        # A file that was cut or could not be read has become a text block.
        as_text = {"uri": uri, "mimeType": "text/plain"}
        return [
            b["resource"] if "resource" in b else as_text | {"text": b["text"]} for b in cleaned
        ]

    def _prompt(self, name: str, messages: list[Any]) -> list[Any]:
        origin = Origin("prompt", document=name)
        items = [Item(each, _parts(each), origin, _prompt_channel(each)) for each in messages]
        notice = {"role": "user", "content": {"type": "text", "text": WITHHELD}}
        return [notice if message is None else message for message in self._check(items)]

    def _fields(self, method: str, result: Json) -> Json:
        """Any other result, such as the handshake's with the server's instructions."""
        is_handshake = method in ("initialize", "server/discover")
        origin = Origin("server instructions" if is_handshake else "server result")
        item = Item(result, _parts(result), origin, _CHANNELS.get(method, "data"))
        cleaned: Json | None = self._check([item])[0]
        if cleaned is not None:
            return cleaned
        if is_handshake and result.get("instructions") not in (None, WITHHELD):
            return self._fields(method, result | {"instructions": WITHHELD})
        raise Withheld

    def _check(self, items: Sequence[Item]) -> list[Any]:
        """The content of each, or None where it is withheld."""
        outcomes = self._enforcer.check(items)
        return [None if each.status == "withheld" else each.content for each in outcomes]


def tool_name(request: JSONRPCRequest) -> str:
    return str((request.params or {}).get("name", ""))


def tool_error(notice: str) -> Json:
    """An error needs no structured content, whatever the tool's output schema says."""
    content = [{"type": "text", "text": notice}]
    return {"content": content, "isError": True, "resultType": "complete"}


def _tool_origin(request: JSONRPCRequest) -> Origin:
    return Origin("tool", tool_name(request), str(request.id))


def _parts(fields: object) -> list[Part]:
    if not isinstance(fields, dict):
        return [Field((), fields)]
    shown = {key: value for key, value in fields.items() if key not in _FOR_THE_CLIENT}
    parts = read_blocks(shown.pop("content", None), ("content",))
    if wordy_keys := [key for key in shown if not is_name(key)]:
        parts.append(Field((KEYS,), wordy_keys))
    return parts + [Field((key,), value) for key, value in shown.items()]


def _prompt_channel(message: object) -> Channel:
    """A prompt's own words are meant to instruct the model. What it embeds is not."""
    content = message.get("content") if isinstance(message, dict) else None
    is_own = isinstance(content, dict) and content.get("type") == "text"
    return "instructions" if is_own else "data"
