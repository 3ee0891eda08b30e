"""Guards the input of every model call in a run, for agents that `guard_agent` cannot reach."""

import inspect
from collections.abc import Awaitable
from dataclasses import replace
from typing import Any, TypeVar, Unpack, cast

from agents import RunConfig, TResponseInputItem
from agents.run_config import CallModelData, ModelInputData

from scout_guard import Guard
from scout_guard.enforcement.chat import read_messages, write_messages
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.history import CheckedConversation, check_conversation
from scout_guard.enforcement.options import Keywords
from scout_guard.integrations.defaults import make_enforcer
from scout_guard.integrations.openai_agents.guardrails import policy_of
from scout_guard.runtime.threads import off_loop

T = TypeVar("T")


def guard_run_config(
    config: RunConfig | None = None, *, guard: Guard | None = None, **options: Unpack[Keywords]
) -> RunConfig:
    """A copy of a run's configuration that checks the input of every model call.

    The SDK stores a blocked turn in the session. Here it is withheld from the history, so that the
    conversation can go on. The configuration's own callbacks are kept.

    With "block", a model call with flagged input raises `InjectionDetected`.
    """
    original, enforcer = config or RunConfig(), make_enforcer(guard, **options)

    async def join_history(
        history: list[TResponseInputItem], new: list[TResponseInputItem]
    ) -> list[TResponseInputItem]:
        messages, thread = read_messages(history), original.group_id
        checked = await off_loop(lambda: check_conversation(enforcer, messages, thread=thread))
        # These are the SDK's copies. It knows them by identity, and would store others as new.
        for item, replacement in zip(history, write_messages(history, checked), strict=True):
            cast(dict[str, Any], item).update(replacement)
        join = original.session_input_callback
        return await _resolved(join(history, new)) if join else _mended(history) + new

    return replace(with_input_filter(original, enforcer), session_input_callback=join_history)


def with_input_filter(config: RunConfig, enforcer: Enforcer) -> RunConfig:
    def check(data: ModelInputData, agent: object) -> CheckedConversation:
        messages, policy = read_messages(data.input), policy_of(agent)
        # A result has its call's id. Only the user's message can be the like of another chat's.
        new_from = len(messages) - 1 if messages and messages[-1].is_request else None
        return check_conversation(
            enforcer, messages, new_from=new_from, policy=policy, thread=config.group_id
        )

    async def filter_input(call: CallModelData[Any]) -> ModelInputData:
        # The application's filter goes first, so that what it adds is checked too.
        own_filter = config.call_model_input_filter
        data = await _resolved(own_filter(call)) if own_filter else call.model_data
        checked = await off_loop(lambda: check(data, call.agent))
        if refusal := checked.refusal:
            raise refusal
        return replace(data, input=write_messages(data.input, checked))

    return replace(config, call_model_input_filter=filter_input)


def _mended(history: list[Any]) -> list[Any]:
    """A session's `limit` can cut a turn in two, and the SDK mends that only if no callback is set.

    The provider refuses a message's id without its reasoning, and a result without its call.
    """
    for item in history:
        if item.get("type") == "reasoning" or item.get("role") not in (None, "assistant"):
            break
        if item.get("role") == "assistant":
            item.pop("id", None)
    calls = {item.get("call_id") for item in history if not _is_result(item)}
    return [item for item in history if not _is_result(item) or item.get("call_id") in calls]


def _is_result(item: dict[str, Any]) -> bool:
    return str(item.get("type")).endswith("_call_output")


async def _resolved(value: T | Awaitable[T]) -> T:
    return await value if inspect.isawaitable(value) else value
