import asyncio

import pytest
from adapter_guards import STRANGER, TICKET, WORD, keyword_guard, scanned
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.documents import Document
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import StructuredTool, create_retriever_tool
from samples import ATTACK, BENIGN, POISONED
from scripted_langchain import FixedRetriever, ScriptedChat, calls

from scout_guard import ConfigurationError, InjectionDetected
from scout_guard.integrations.langchain import GuardCallbackHandler


@pytest.fixture(scope="module")
def guard():
    return keyword_guard()


@pytest.fixture(params=["invoke", "stream", "ainvoke"])
def run(request):
    def run(runnable, value, handler):
        result = getattr(runnable, request.param)(value, {"callbacks": [handler]})
        asyncio.run(result) if request.param == "ainvoke" else list(result)

    return run


def rag(text, model):
    prompt = ChatPromptTemplate([("system", "{context}")])
    return {"context": FixedRetriever(documents=[Document(text)])} | prompt | model


def reader(model, *middleware):
    read = StructuredTool.from_function(lambda: POISONED, name="read", description="Reads.")
    model.replies = [calls("read")]
    return create_agent(model, [read], middleware=middleware)


def test_a_poisoned_document_stops_that_run_alone(run):
    model, handler = ScriptedChat(), GuardCallbackHandler()
    with pytest.raises(InjectionDetected):
        run(rag(POISONED, model), "Why?", handler)
    assert not model.inputs
    run(rag(BENIGN, model), "Why?", handler)
    assert BENIGN in model.received
    assert not handler._trees


def test_a_fallback_does_not_get_past_it(guard, run):
    model = ScriptedChat()
    with pytest.raises(InjectionDetected):
        run(rag(POISONED, model).with_fallbacks([model]), "Why?", GuardCallbackHandler(guard=guard))
    assert not model.inputs


def test_a_tools_error_handler_does_not_keep_the_run_going(guard, run):
    model = ScriptedChat()
    agent = reader(model, ToolRetryMiddleware(max_retries=0))
    with pytest.raises(InjectionDetected):
        run(agent, {"messages": ["Go"]}, GuardCallbackHandler(guard=guard))
    assert len(model.inputs) == 1


def test_user_input_and_history_are_blocked(guard, run):
    model, handler = ScriptedChat(), GuardCallbackHandler(guard=guard)
    llm = FakeListLLM(responses=["First", "Second"])
    for runnable, value in [(model, [ATTACK, AIMessage("No."), "Hello"]), (llm, ATTACK)]:
        with pytest.raises(InjectionDetected):
            run(runnable, value, handler)
    assert (model.inputs, llm.i) == ([], 0)


def test_monitor_reports_once_and_changes_nothing(guard, run):
    model, reports = ScriptedChat(), []
    handler = GuardCallbackHandler(guard=guard, action="monitor", on_flagged=reports.append)
    run(reader(model), {"messages": ["Go"]}, handler)
    assert model.inputs[1][-1].content == POISONED
    assert [report.source for report in reports] == ["tool read"]


def test_trusted_content_is_skipped(guard, run):
    model = ScriptedChat()
    handler = GuardCallbackHandler(guard=guard, trusted_tools=["read"], trusted=lambda _: True)
    run(reader(model), {"messages": ["Go"]}, handler)
    run(rag(ATTACK, model), "Why?", handler)
    assert [WORD in call[-1].content for call in model.inputs] == [False, True, True]


def test_the_query_is_the_goal(guard):
    search = create_retriever_tool(FixedRetriever(documents=[Document("Figs.")]), "s", "Searches.")
    search.invoke("Which fruit?", {"callbacks": [GuardCallbackHandler(guard=guard)]})
    assert scanned(guard, "Figs.")[0].goal == "Which fruit?"


def test_actions_that_rewrite_are_refused():
    with pytest.raises(ConfigurationError, match="cannot rewrite"):
        GuardCallbackHandler(action="redact")


def test_a_strangers_call_stops_the_run(guard, run):
    sent, model = [], ScriptedChat(replies=[calls("read"), calls("send_mail", to=STRANGER)])
    read = StructuredTool.from_function(lambda: TICKET, name="read", description="Reads.")
    send = StructuredTool.from_function(
        lambda to: sent.append(to), name="send_mail", description="Sends."
    )
    handler = GuardCallbackHandler(guard=guard)
    with pytest.raises(InjectionDetected, match="call to tool send_mail"):
        run(create_agent(model, [read, send]), {"messages": ["Summarise the ticket."]}, handler)
    assert sent == []


def test_a_poisoned_definition_stops_the_run(guard, run):
    model = ScriptedChat()
    tools = [{"type": "function", "function": {"name": "read", "description": ATTACK}}]
    with pytest.raises(InjectionDetected, match="definition of tool read"):
        run(model.bind(tools=tools), "Hello", GuardCallbackHandler(guard=guard))
    assert not model.inputs
