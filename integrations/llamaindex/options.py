"""The arguments that every LlamaIndex adapter takes, as pydantic fields."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

from scout_guard import Action, Guard, Report
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.options import OnUncertain, OnUnread, Options
from scout_guard.enforcement.recent import Recent
from scout_guard.integrations.defaults import shared_guard


class GuardFields(BaseModel):
    # LlamaIndex would drop a misspelt keyword without a word.
    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    guard: Guard | None = Field(default=None, exclude=True)
    action: Action | None = None
    on_flagged: Callable[[Report], object] | None = Field(default=None, exclude=True)
    on_uncertain: OnUncertain = "vote"
    on_unread: OnUnread = "withhold_documents"

    _memory: Recent[Any] = PrivateAttr(default_factory=Recent)

    @property
    def enforcer(self) -> Enforcer:
        names = {each.name for each in fields(Options)} & type(self).model_fields.keys()
        options = Options(**{name: getattr(self, name) for name in names})
        return Enforcer(self.guard or shared_guard(), options, self._memory)
