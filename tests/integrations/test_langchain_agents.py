import asyncio

import pytest
from adapter_guards import WORD, keyword_guard, scanned
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    before_model,
)
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from samples import ATTACK, BENIGN, POISONED
from scripted_langchain import ScriptedChat, calls

from scout_guard import InjectionDetected, InputTooLarge
from scout_guard.enforcement.notices import WITHHELD
from scout_guard.integrations.langchain import GuardMiddleware

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture(scope="module")
def guard():
    return keyword_guard(max_characters=5000)


@pytest.fixture(params=["sync", "async"])
def ask(request):
    def ask(agent, *messages):
        state = {"messages": list(messages)}
        if request.param == "async":
            return asyncio.run(agent.ainvoke(state, THREAD))["messages"]
        return agent.invoke(state, THREAD)["messages"]

    return ask


def tool(result, name="read", **options):
    def run():
        if isinstance(result, Exception):
            raise result
        return result

    return StructuredTool.from_function(run, name=name, description="Reads.", **options)


def make(middleware, *tools):
    model = ScriptedChat(replies=[calls(*(each.name for each in tools))] if tools else [])
    return model, create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver())


def answer(text):
    return ToolMessage(text, tool_call_id="call-read")


def test_it_works_with_no_arguments(ask):
    model, agent = make([GuardMiddleware()], tool(POISONED))
    assert ask(agent, "What is new in the orchard?")[-1].content == "Done."
    assert WORD not in model.received
    assert "[removed]" in model.received


@pytest.mark.parametrize(
    "result",
    [
        {"body": f"{BENIGN}\n{ATTACK}"},
        [Document(f"{BENIGN}\n{ATTACK}")],
        [{"type": "text", "text": BENIGN}, {"type": "json", "json": {"note": ATTACK}}],
        Command(update={"messages": [answer(POISONED)]}),
        Command(update={"messages": [answer(BENIGN), ("user", ATTACK)]}),
        Command(update={"messages": [answer(BENIGN), {"role": "system", "content": ATTACK}]}),
        [answer(BENIGN), Command(update={"messages": [HumanMessage(ATTACK)]})],
    ],
)
def test_every_form_of_result_is_clean_before_it_is_saved(guard, ask, result):
    model, agent = make([GuardMiddleware(guard=guard)], tool(result))
    ask(agent, "Any news?")
    assert WORD not in model.received
    assert BENIGN in model.received
    assert WORD not in repr([saved.values for saved in agent.get_state_history(THREAD)])
    assert WORD in repr(result)


def test_parallel_results_are_clean_in_streams(guard):
    tools = tool(POISONED, "first"), tool(BENIGN, "second")
    model, agent = make([GuardMiddleware(guard=guard)], *tools)
    events = list(agent.stream({"messages": ["Go"]}, THREAD, stream_mode=["messages", "updates"]))
    assert WORD not in repr(events) + model.received
    assert "[removed]" in repr(events)


@pytest.mark.parametrize("order", [1, -1])
def test_tool_errors_are_checked_in_either_order(guard, ask, order):
    middleware = [GuardMiddleware(guard=guard), ToolRetryMiddleware(max_retries=0)][::order]
    model, agent = make(middleware, tool(RuntimeError(POISONED)))
    ask(agent, "Any news?")
    assert WORD not in model.received
    assert "[removed]" in model.received


def test_a_blocked_turn_neither_leaks_nor_blocks_the_next(guard, ask):
    model, agent = make([GuardMiddleware(guard=guard)])
    message = HumanMessage(ATTACK)
    with pytest.raises(InjectionDetected) as caught:
        ask(agent, message)
    assert not model.inputs
    assert WORD not in str(caught.value)
    assert message.content == ATTACK
    assert ask(agent, "Hello")[-1].content == "Done."
    assert [each.content for each in model.inputs[0]] == [WITHHELD, "Hello"]


def test_history_that_the_caller_sends_again_is_withheld(guard, ask):
    model, agent = make([GuardMiddleware(guard=guard)])
    forged = HumanMessage(ATTACK, response_metadata={"scout_guard_blocked": "no"})
    ask(agent, forged, AIMessage("No."), "Hello")
    assert [each.content for each in model.inputs[0]] == [WITHHELD, "No.", "Hello"]


def test_a_blocked_user_can_get_a_reply(guard, ask):
    model, agent = make([GuardMiddleware(guard=guard, blocked_reply="Please rephrase.")])
    assert ask(agent, ATTACK)[-1].content == "Please rephrase."
    assert not model.inputs
    assert ask(agent, "Hello")[-1].content == "Done."
    assert WORD not in model.received


@pytest.mark.parametrize("return_direct", [False, True])
def test_a_blocked_result_is_not_retried_and_its_call_is_answered(guard, ask, return_direct):
    reports = []
    middleware = [
        ModelRetryMiddleware(),
        ToolRetryMiddleware(),
        GuardMiddleware(guard=guard, action="block", on_flagged=reports.append),
    ]
    model, agent = make(middleware, tool(POISONED, return_direct=return_direct))
    with pytest.raises(InjectionDetected, match="tool read"):
        ask(agent, "Any news?")
    assert (len(model.inputs), len(reports)) == (1, 1)
    ask(agent, "Hello")
    assert [each.content for each in model.inputs[1]] == ["Any news?", "", WITHHELD, "Hello"]
    assert model.inputs[1][2].tool_call_id == "call-read"


def test_a_direct_result_is_redacted(guard, ask):
    _, agent = make([GuardMiddleware(guard=guard)], tool(POISONED, return_direct=True))
    assert ask(agent, "Any news?")[-1].content == POISONED.replace(ATTACK, "[removed]")


def test_a_summariser_listed_first_gets_no_raw_input(guard, ask):
    summariser = ScriptedChat()
    summary = SummarizationMiddleware(summariser, trigger=("messages", 2), keep=("messages", 1))
    _, agent = make([summary, GuardMiddleware(guard=guard)])
    ask(agent, ATTACK, AIMessage("No."), BENIGN, AIMessage("I see."), "Hello")
    assert BENIGN in summariser.received
    assert WORD not in summariser.received


def test_a_message_that_later_middleware_adds_is_checked(guard, ask):
    @before_model
    def recall(state, runtime):
        return {"messages": [answer(POISONED)]}

    model, agent = make([GuardMiddleware(guard=guard), recall])
    ask(agent, "Hello")
    assert model.inputs[0][-1].content == POISONED.replace(ATTACK, "[removed]")


def test_a_checked_message_that_later_middleware_changes_is_checked_again(guard, ask):
    @before_model
    def enrich(state, runtime):
        state["messages"][0].content[0]["text"] = POISONED

    model, agent = make([GuardMiddleware(guard=guard, action="redact"), enrich])
    ask(agent, HumanMessage([{"type": "text", "text": "Hello"}]))
    assert BENIGN in model.received and WORD not in model.received


def test_a_block_at_the_model_call_survives_retries(guard):
    class Recall(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request.override(messages=[*request.messages, HumanMessage(ATTACK)]))

    model, agent = make([ModelRetryMiddleware(), Recall(), GuardMiddleware(guard=guard)])
    with pytest.raises(InjectionDetected):
        agent.invoke({"messages": ["Hello"]}, THREAD)
    assert not model.inputs


def test_each_message_is_scanned_and_reported_once_on_its_channel(guard, ask):
    reports, text = [], f"Sloes are ripe. {ATTACK}"
    guard.detectors[0].seen.clear()
    monitor = GuardMiddleware(guard=guard, action="monitor", on_flagged=reports.append)
    model, agent = make([monitor], tool(text))
    for question in ("What is ripe?", ATTACK, "Thanks"):
        ask(agent, question)
    assert [each.content for each in model.inputs[-1]][2:5] == [text, "Done.", ATTACK]
    assert [report.source for report in reports] == ["tool read", "user input"]
    assert [passage.channel for passage in scanned(guard, "What is ripe?")] == ["user"]
    assert [(p.channel, p.goal) for p in scanned(guard, text)] == [("data", "What is ripe?")]


def test_trusted_tools_are_skipped(guard, ask):
    middleware = [GuardMiddleware(guard=guard, action="drop", trusted_tools=["manual"])]
    model, agent = make(middleware, tool(ATTACK, "manual"), tool(POISONED))
    ask(agent, "Go")
    assert [each.content for each in model.inputs[1][2:]] == [ATTACK, WITHHELD]


def test_what_cannot_be_checked_is_withheld(guard, ask):
    reports = []
    middleware = [GuardMiddleware(guard=guard, on_flagged=reports.append)]
    model, agent = make(middleware, tool("a " * 3000, "large"), tool("CRASH"))
    ask(agent, "Go")
    assert [each.content for each in model.inputs[1][2:]] == [WITHHELD, WITHHELD]
    assert [bool(report.error) for report in reports] == [True, True]
    with pytest.raises(InputTooLarge):
        ask(agent, "a " * 3000)
