"""The bodies of requests and replies."""

import json
from typing import Annotated, Any

from fastapi import UploadFile
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from scout_guard.calls.result import CallReason, CallSource
from scout_guard.enforcement.options import OnUncertain, OnUnread
from scout_guard.enforcement.reports import Action, Origin
from scout_guard.inputs import Channel
from scout_guard.reading import Unread
from scout_guard.results import Finding, Request


def _reportable(given: str) -> str:
    if Origin("service", document=given).document is None:
        raise ValueError("an id is one short line of printable characters")
    return given


Objects = Annotated[list[dict[str, Any]], Field(repr=False, fail_fast=True)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: Annotated[str, AfterValidator(_reportable)] | None = Field(
        None, description="Your name for this request. It is echoed, and goes in the audit log."
    )


class Output(Body):
    redact: bool = Field(False, description="Also return the text without its findings.")
    explain: bool = Field(False, description="Also return the route.")


class ScanOptions(Output):
    channel: Channel = Field("data", description="Where the text came from.")
    goal: str | None = Field(None, repr=False, description="The user's task.")
    policy: str | None = Field(None, repr=False, description="The system prompt.")


class ScanRequest(ScanOptions):
    text: str = Field(repr=False)


class BatchRequest(ScanOptions):
    texts: list[str] = Field(repr=False, fail_fast=True)


class FileRequest(ScanOptions):
    file: UploadFile


class ToolsRequest(Output):
    tools: Objects = Field(description="MCP, OpenAI or Anthropic definitions.")


class MessagesRequest(Body):
    messages: Objects = Field(description="The chat so far, in OpenAI's format.")
    action: Action | None = None
    on_uncertain: OnUncertain = "vote"
    on_unread: OnUnread = "withhold_documents"
    trusted_tools: list[str] = Field([], fail_fast=True)
    tool_channels: dict[str, Channel] = {}


class CallRequest(Body):
    name: str = Field(repr=False)
    arguments: dict[str, Any] = Field(repr=False)
    messages: Objects = Field(description="The chat so far, in OpenAI's format.")
    tools: Objects = Field([], description="The definitions that the model was shown.")


class Echo(BaseModel):
    id: str | None = Field(None, description="The request's, if it had one.")


class Result(Echo):
    flagged: bool
    score: float
    uncertain: bool = Field(description="The route called for the judge, and none settled it.")
    findings: list[Finding] = Field(description="Offsets count Unicode code points.")
    requests: list[Request] = Field(description="Ordinary requests that were left in.")
    unread: list[Unread] = Field(description="Parts that are not text, and were not checked.")
    redacted: str | None = None
    route: dict[str, Any] | None = None


class FileResult(Result):
    """Each finding and unread part also has its `page` and `part`."""

    complete: bool = Field(description="False if a document is unread: it may not be clean.")
    is_document: bool
    text: str | None = Field(None, description="With `redact`: what the offsets index.")


class ToolResult(Result):
    digest: str
    text: str | None = Field(None, description="With `redact`: what the offsets index.")


class Problem(BaseModel):
    """Nothing was checked."""

    error: str = Field(description="Such as InputTooLarge, ScanFailed or Busy.")
    detail: str


class Unchecked(Problem):
    """One of several that could not be checked."""

    flagged: bool = Field(description="Always true, so that it cannot be taken for clean.")


class BatchResult(Echo):
    results: list[Result | Unchecked] = Field(description="In the order of the texts.")


class ToolsResult(Echo):
    results: list[ToolResult | Unchecked] = Field(description="In the order of the tools.")


class MessagesResult(Echo):
    blocked: bool
    messages: list[dict[str, Any]] | None = Field(description="A cleaned copy; null if blocked.")
    changed: list[int] = Field(description="The indexes of the messages that differ.")


class CallResult(Echo):
    allowed: bool
    reason: CallReason
    source: CallSource | None = Field(description="The third-party text that asked for the call.")
    uncertain: bool
    judged: bool
    judge_error: str | None


class Reply(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # As ASCII, so that a lone surrogate comes back too.


def refusal(status: int, error: str, detail: str, headers: dict[str, str] | None = None) -> Reply:
    return Reply({"error": error, "detail": detail}, status, headers)
