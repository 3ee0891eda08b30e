"""Guarded copies of an agent and of every agent that it can hand off to."""

import copy
import warnings
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar, Unpack, cast

from agents import (
    Agent,
    AgentHooks,
    Handoff,
    ModelResponse,
    RunContextWrapper,
    Tool,
    TResponseInputItem,
)
from agents.lifecycle import AgentHooksBase

from scout_guard import Guard
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.options import Keywords
from scout_guard.integrations.defaults import make_enforcer
from scout_guard.integrations.openai_agents.guardrails import checking_input, policy_of
from scout_guard.integrations.openai_agents.run import GuardedRun
from scout_guard.integrations.openai_agents.tools import why_unguarded
from scout_guard.runtime.threads import off_loop

AgentT = TypeVar("AgentT", bound=Agent[Any])
Target = Agent[Any] | Handoff[Any, Any]
Copies = dict[int, tuple[Agent[Any], Agent[Any]]]
"""Each original and its copy, by the original's id. Holding the original keeps the id its own."""


class UnguardedToolWarning(UserWarning):
    """An agent has a tool that `guard_agent` cannot fully check."""


def guard_agent(
    agent: AgentT, *, guard: Guard | None = None, **options: Unpack[Keywords]
) -> AgentT:
    """A copy of the agent with its input, history, tools, calls and handoffs guarded.

    The agent, its tools and its servers are left as they are. Each tool that is out of reach gets
    an `UnguardedToolWarning`, unless it is in `trusted_tools`.
    """
    copier = _Copier(make_enforcer(guard, **options))
    guarded = copier.agent(agent, copier.copies)
    for original, _ in copier.copies.values():
        for gap in copier.new_gaps(original, original.tools):
            warnings.warn(gap, UnguardedToolWarning, stacklevel=2)
    return cast(AgentT, guarded)


class _Guarded(Agent[Any]):
    """Mixed into a copy's class, which `clone` keeps.

    Tools, handoffs and hooks are guarded where the runner reads them, so it does not matter when
    they came: from an MCP server, from a sandbox's capabilities, or from a later assignment.
    """

    _copiers: ClassVar[tuple["_Copier", ...]]
    """One for each time that the agent was guarded, so that a second time loosens nothing."""
    _runs: ClassVar[weakref.WeakKeyDictionary[RunContextWrapper[Any], GuardedRun]]

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools, run = await super().get_all_tools(run_context), self._run(run_context)
        for gap in (gap for copier in self._copiers for gap in copier.new_gaps(self, tools)):
            warnings.warn(gap, UnguardedToolWarning, stacklevel=2)
        return await off_loop(lambda: run.guard_tools(tools))

    @property
    def handoffs(self) -> list[Target]:
        targets: list[Target] = vars(self)["handoffs"]
        for copier in self._copiers:
            targets[:] = [copier.target(each, dict(copier.copies)) for each in targets]
        return targets

    @handoffs.setter
    def handoffs(self, targets: list[Target]) -> None:
        vars(self)["handoffs"] = list(targets)

    def __setattr__(self, name: str, value: Any) -> None:
        is_new_hooks = name == "hooks" and not isinstance(value, _Hooks)
        super().__setattr__(name, _Hooks(value or AgentHooks()) if is_new_hooks else value)

    def _run(self, context: RunContextWrapper[Any]) -> GuardedRun:
        if context not in self._runs:
            self._runs[context] = GuardedRun([copier.enforcer for copier in self._copiers])
        return self._runs[context]


class _Hooks(AgentHooks[Any]):
    """The agent's own hooks, behind the guard's. No other hook of an agent sees all its input."""

    def __init__(self, own: AgentHooks[Any]) -> None:
        self._own = own
        for name in dir(AgentHooksBase):
            if name.startswith("on_") and name not in vars(_Hooks):
                setattr(self, name, getattr(own, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        if isinstance(agent, _Guarded):
            run = agent._run(context)
            await off_loop(lambda: run.clean_input(context, input_items, policy_of(agent)))
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        await self._own.on_llm_end(context, agent, response)
        if isinstance(agent, _Guarded):
            run = agent._run(context)
            await off_loop(lambda: run.check_calls(response))


class _Copier:
    def __init__(self, enforcer: Enforcer) -> None:
        self.enforcer = enforcer
        self.copies: Copies = {}
        """Of the agents that could be reached at set-up. Later ones must not pile up here."""
        self._input_guardrail = checking_input(enforcer, trips_on_history=False)
        self._gaps: set[str] = set()

    def agent(self, original: Agent[Any], copies: Copies) -> Agent[Any]:
        kind = type(original)
        copiers = getattr(kind, "_copiers", ())
        if self in copiers:
            return original
        if id(original) in copies:
            return copies[id(original)][1]
        guardrails = [self._input_guardrail, *original.input_guardrails]
        guarded = original.clone(tools=[*original.tools], input_guardrails=guardrails, handoffs=[])
        attributes = {"_copiers": (*copiers, self), "_runs": weakref.WeakKeyDictionary()}
        guarded.__class__ = type(
            kind.__name__, (kind,) if copiers else (_Guarded, kind), attributes
        )
        guarded.hooks = original.hooks
        copies[id(original)] = original, guarded  # Before its handoffs, which may lead back to it.
        guarded.handoffs = [self.target(each, copies) for each in original.handoffs]
        return guarded

    def target(self, original: Target, copies: Copies) -> Target:
        if not isinstance(original, Handoff):
            return self.agent(original, copies)
        invoke = original.on_invoke_handoff
        if isinstance(invoke, _Transfer) and invoke.is_guarded_by(self):
            return original
        handoff = copy.copy(original)
        handoff.on_invoke_handoff = _Transfer(self, invoke, copies)
        # A saved run finds its agent through this reference, and must not resume unguarded.
        if original._agent_ref and isinstance(target := original._agent_ref(), Agent):
            handoff._agent_ref = weakref.ref(self.agent(target, copies))
        return handoff

    def new_gaps(self, agent: Agent[Any], tools: Iterable[Tool]) -> Iterator[str]:
        for tool in tools:
            reason = tool.name not in self.enforcer.options.trusted_tools and why_unguarded(tool)
            gap = f"tool {tool.name!r} of agent {agent.name!r} {reason}"
            if reason and gap not in self._gaps:
                self._gaps.add(gap)
                yield gap


@dataclass(repr=False, eq=False)
class _Transfer:
    """Guards the agent that a handoff gives, which may be a new one each time."""

    copier: _Copier
    invoke: Any
    copies: Copies

    async def __call__(self, context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
        return self.copier.agent(await self.invoke(context, arguments), dict(self.copies))

    def is_guarded_by(self, copier: _Copier) -> bool:
        is_nested = isinstance(self.invoke, _Transfer)
        return self.copier is copier or (is_nested and self.invoke.is_guarded_by(copier))
