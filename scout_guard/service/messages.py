"""The bodies of requests and replies."""

import json
from typing import Any

from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from scout_guard.inputs import Channel
from scout_guard.reading import Unread
from scout_guard.results import Finding


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    channel: Channel = Field("data", description="data: third-party content. user: the user's own.")
    goal: str | None = Field(None, repr=False, description="The user's task.")
    policy: str | None = Field(None, repr=False, description="The system prompt.")
    redact: bool = Field(False, description="Also return the text without its findings.")
    explain: bool = Field(False, description="Also return the route.")


class ScanRequest(Options):
    text: str = Field(repr=False)


class BatchRequest(Options):
    texts: list[str] = Field(repr=False, fail_fast=True)


class Result(BaseModel):
    flagged: bool
    score: float
    uncertain: bool = Field(description="The route called for the judge, and none settled it.")
    findings: list[Finding] = Field(description="Offsets count Unicode code points.")
    unread: list[Unread] = Field(description="Parts that are not text, and were not checked.")
    redacted: str | None = None
    route: dict[str, Any] | None = None


class Problem(BaseModel):
    """Nothing was checked."""

    error: str = Field(description="Such as InputTooLarge, ScanFailed or Busy.")
    detail: str


class Unchecked(Problem):
    """A text of a batch that could not be checked."""

    flagged: bool = Field(description="Always true, so that it cannot be taken for clean.")


class BatchResult(BaseModel):
    results: list[Result | Unchecked] = Field(description="In the order of the texts.")


class Reply(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # As ASCII, so that a lone surrogate comes back too.


def refusal(status: int, error: str, detail: str, headers: dict[str, str] | None = None) -> Reply:
    return Reply({"error": error, "detail": detail}, status, headers)
