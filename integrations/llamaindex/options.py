"""The arguments that every LlamaIndex adapter takes."""

from collections.abc import Callable

from pydantic import BaseModel, ConfigDict, Field

from scout_guard import Action, Guard, Report
from scout_guard.integrations.legacy import Enforcer, OnUncertain


class Options(BaseModel):
    # LlamaIndex would drop a misspelt keyword without a word.
    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    guard: Guard | None = Field(default=None, exclude=True)
    action: Action = "redact"
    on_flagged: Callable[[Report], object] | None = Field(default=None, exclude=True)
    on_uncertain: OnUncertain = "vote"

    @property
    def enforcer(self) -> Enforcer:
        return Enforcer(self.guard, self.action, self.on_flagged, self.on_uncertain)
