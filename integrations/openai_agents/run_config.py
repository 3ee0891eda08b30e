"""Guards what no guardrail can rewrite: session history, and the results of other local tools."""

import inspect
from collections.abc import Awaitable
from dataclasses import replace
from typing import Any, TypeVar, Unpack, cast

from agents import RunConfig, TResponseInputItem
from agents.run_config import CallModelData, ModelInputData

from scout_guard.integrations.openai_agents.checker import (
    Checker,
    Options,
    is_tool_result,
    policy_of,
)
from scout_guard.runtime.threads import off_loop

T = TypeVar("T")


def guard_run_config(config: RunConfig | None = None, **options: Unpack[Options]) -> RunConfig:
    """A copy of a run's configuration that checks the input of every model call.

    The SDK stores a blocked turn in the session. Here it is withheld from the history, so that the
    conversation can go on. The configuration's own callbacks are kept.

    With "block", a model call with flagged input raises `InjectionDetected`.
    """
    original = config or RunConfig()
    checker = Checker.create(**options)
    history_checker = checker.using(block="drop")

    async def join_history(
        history: list[TResponseInputItem], new: list[TResponseInputItem]
    ) -> list[TResponseInputItem]:
        checked = await off_loop(lambda: history_checker.conversation(history, None))
        # These are the SDK's copies. It knows them by identity, and would store others as new.
        for item, replacement in zip(history, checked, strict=True):
            cast(dict[str, Any], item).update(replacement)
        join = original.session_input_callback
        return await _resolved(join(history, new)) if join else _mended(history) + new

    async def filter_input(call: CallModelData[Any]) -> ModelInputData:
        # The application's filter goes first, so that what it adds is checked too.
        own_filter = original.call_model_input_filter
        data = await _resolved(own_filter(call)) if own_filter else call.model_data
        checked = await off_loop(lambda: checker.conversation(data.input, policy_of(call.agent)))
        return replace(data, input=cast(list[TResponseInputItem], checked))

    return replace(
        original, session_input_callback=join_history, call_model_input_filter=filter_input
    )


def _mended(history: list[Any]) -> list[Any]:
    """A session's `limit` can cut a turn in two, and the SDK mends that only if no callback is set.

    The provider refuses a message's id without its reasoning, and a result without its call.
    """
    for item in history:
        if item.get("type") == "reasoning" or item.get("role") not in (None, "assistant"):
            break
        if item.get("role") == "assistant":
            item.pop("id", None)
    calls = {item.get("call_id") for item in history if not is_tool_result(item)}
    return [item for item in history if not is_tool_result(item) or item.get("call_id") in calls]


async def _resolved(value: T | Awaitable[T]) -> T:
    return await value if inspect.isawaitable(value) else value
