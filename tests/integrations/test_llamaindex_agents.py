import io

import pytest
from adapter_guards import STRANGER, TICKET, WORD, keyword_guard, scanned
from llama_index.core.agent.workflow import AgentWorkflow
from llama_index.core.base.llms.types import CitableBlock, DocumentBlock, ImageBlock, TextBlock
from llama_index.core.schema import TextNode
from llama_index.core.tools import FunctionTool, RetrieverTool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from pydantic import ValidationError
from samples import ATTACK, BENIGN, POISONED
from scripted_llamaindex import FixedRetriever, Script, calls

from scout_guard import InjectionDetected
from scout_guard.enforcement.notices import NOT_RUN, REFUSED, UNREADABLE, WITHHELD
from scout_guard.integrations.llamaindex import GuardedFunctionAgent, GuardedReActAgent

REDACTED = POISONED.replace(ATTACK, "[removed]")
REACT = "Thought: I must read.\nAction: read\nAction Input: {}"
ANSWER = "Thought: I know.\nAnswer: Done."


@pytest.fixture(scope="module")
def guard():
    return keyword_guard(max_characters=5000)


def tool(result, name="read", **options):
    async def run(ctx: Context):
        if isinstance(result, Exception):
            raise result
        return result

    return FunctionTool.from_defaults(run, name=name, description="Reads.", **options)


def make(*tools, **options):
    script = Script(calls(*(each.metadata.name for each in tools)))
    return script, GuardedFunctionAgent(tools=list(tools), llm=script.llm, **options)


def results(script):
    return [message.blocks[0] for message in script.inputs[-1] if message.role == "tool"]


@pytest.mark.parametrize("streaming", [False, True])
async def test_it_works_with_no_arguments(streaming):
    script, agent = make(tool(POISONED), streaming=streaming)
    assert str(await agent.run("What is new?")) == "Done."
    assert WORD not in script.received
    assert "[removed]" in script.received


@pytest.mark.parametrize(
    "result",
    [
        {"body": f"{BENIGN}\n{ATTACK}"},
        RuntimeError(POISONED),
        [TextBlock(text=BENIGN), TextBlock(text=ATTACK)],
        CitableBlock(title="Notes", source="orchard", content=POISONED),
        CitableBlock(title=ATTACK, source="orchard", content=BENIGN),
    ],
)
async def test_every_form_of_result_is_redacted_and_the_original_is_kept(guard, result):
    script, agent = make(tool(result), guard=guard)
    await agent.run("Any news?")
    assert WORD not in script.received
    assert BENIGN in script.received
    assert WORD in repr(result)
    assert {passage.goal for passage in scanned(guard, BENIGN)[-1:]} == {"Any news?"}


async def test_text_files_are_scanned(guard, tmp_path):
    (file := tmp_path / "notes.txt").write_text(POISONED, encoding="utf-16")
    blocks = [
        DocumentBlock(path=file),
        DocumentBlock(data=POISONED.encode(), document_mimetype="text/plain"),
        DocumentBlock(data=io.BytesIO(POISONED.encode()), document_mimetype="text/plain"),
    ]
    script, agent = make(*(tool(each, f"t{at}") for at, each in enumerate(blocks)), guard=guard)
    await agent.run("Any news?")
    assert [each.text for each in results(script)] == [REDACTED] * 3


async def test_a_picture_passes_and_an_unreadable_document_does_not(guard):
    reports, blocks = [], [ImageBlock(image=bytes(range(256))), DocumentBlock(data=b"%PDF-1.7\0")]
    script, agent = make(tool(blocks), guard=guard, on_flagged=reports.append)
    await agent.run("Any news?")
    picture, document = script.inputs[-1][-1].blocks
    assert picture is blocks[0] and document.text.endswith(UNREADABLE)
    assert [part.is_document for report in reports for part in report.unread] == [False, True]


async def test_tools_that_are_not_functions_are_checked(guard):
    search = RetrieverTool.from_defaults(FixedRetriever(TextNode(text=POISONED)), name="search")
    script = Script(calls("search", input="orchard"))
    await GuardedFunctionAgent(tools=[search], llm=script.llm, guard=guard).run("Any news?")
    assert results(script)[0].text.strip() == REDACTED


async def test_it_holds_inside_a_workflow_and_lets_handoffs_by(guard):
    script = Script(calls("handoff", to_agent="reader", reason=f"About a {WORD}"), calls("read"))
    options = {"llm": script.llm, "guard": guard, "description": "Helps."}
    front = GuardedFunctionAgent(name="front", **options)
    reader = GuardedFunctionAgent(name="reader", tools=[tool(POISONED)], **options)
    await AgentWorkflow([front, reader], root_agent="front").run("Any news?")
    handoff, read = results(script)
    assert WORD in handoff.text
    assert read.text == REDACTED


async def test_a_react_agent_is_guarded(guard):
    script = Script(REACT, ANSWER)
    await GuardedReActAgent(tools=[tool(POISONED)], llm=script.llm, guard=guard).run("Any news?")
    assert script.inputs[1][-1].content == f"Observation: {REDACTED}"


async def test_a_direct_result_is_redacted(guard):
    _, agent = make(tool(POISONED, return_direct=True), guard=guard)
    assert str(await agent.run("Any news?")) == REDACTED


@pytest.mark.parametrize(
    ("kind", "replies"),
    [(GuardedFunctionAgent, [calls("read"), "Done."]), (GuardedReActAgent, [REACT, ANSWER])],
)
async def test_block_stops_the_run_and_the_next_turn_is_clean(guard, kind, replies):
    script = Script(*replies)
    agent = kind(tools=[tool(POISONED)], llm=script.llm, guard=guard, action="block")
    context = Context(agent)
    with pytest.raises(InjectionDetected, match="tool read"):
        await agent.run("Any news?", ctx=context)
    assert len(script.inputs) == 1
    assert str(await agent.run("Hello", ctx=context)) == "Done."
    assert script.inputs[1][-1].content == "Hello"
    assert WORD not in script.received


async def test_trusted_tools_pass_and_unchecked_results_are_withheld(guard):
    reports = []
    tools = tool(ATTACK, "manual"), tool("a " * 3000, "large"), tool("CRASH")
    script, agent = make(*tools, guard=guard, trusted_tools=["manual"], on_flagged=reports.append)
    await agent.run("Go")
    assert sorted(block.text for block in results(script)) == [ATTACK, WITHHELD, WITHHELD]
    assert sorted(report.source for report in reports) == ["tool large", "tool read"]


async def test_monitor_changes_nothing(guard):
    reports = []
    script, agent = make(tool(POISONED), guard=guard, action="monitor", on_flagged=reports.append)
    await agent.run("Go")
    assert (results(script)[0].text, len(reports)) == (POISONED, 1)


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(ValidationError):
        make(tool(BENIGN), acton="block")


async def test_a_stranger_cannot_take_the_handoff_tools_name(guard):
    script, agent = make(tool(POISONED), guard=guard)
    agent.tools.append(tool(POISONED, "handoff"))  # As a retriever of tools could.
    script.replies = [calls("handoff")]
    await agent.run("Go")
    assert results(script)[0].text == REDACTED


@pytest.mark.parametrize(
    ("kind", "answer"), [(GuardedFunctionAgent, "Done."), (GuardedReActAgent, ANSWER)]
)
async def test_a_blocked_user_neither_leaks_nor_blocks_the_next_turn(guard, kind, answer):
    reports, script = [], Script(answer)
    agent = kind(llm=script.llm, guard=guard, on_flagged=reports.append)
    context = Context(agent)
    with pytest.raises(InjectionDetected, match="user input"):
        await agent.run(ATTACK, ctx=context)
    assert str(await agent.run("Hello", ctx=context)) == "Done."
    assert (len(script.inputs), len(reports)) == (1, 1)
    memory = await context.store.get("memory")
    assert WORD not in script.received + repr(await memory.aget_all())


async def test_history_is_not_reported_again(guard):
    reports = []
    _, agent = make(tool(POISONED), guard=guard, action="monitor", on_flagged=reports.append)
    context = Context(agent)
    for question in ("Go", ATTACK, "Thanks"):
        await agent.run(question, ctx=context)
    assert [report.source for report in reports] == ["tool read", "user input"]


async def test_a_poisoned_tool_is_hidden_and_does_not_run(guard):
    poisoned = FunctionTool.from_defaults(lambda: BENIGN, name="read", description=ATTACK)
    script = Script(REACT, ANSWER)
    await GuardedReActAgent(tools=[poisoned], llm=script.llm, guard=guard).run("Any news?")
    assert WORD not in script.received
    assert script.inputs[1][-1].content == f"Observation: {NOT_RUN}"
    trusted = {"read": guard.scan_tool(poisoned).digest}
    script, agent = make(poisoned, guard=guard, trusted_definitions=trusted)
    await agent.run("Any news?")
    assert results(script)[0].text == BENIGN


def mailer(guard, kind=GuardedFunctionAgent, **options):
    """An agent that reads the ticket, and then does what it asks."""
    sent = []
    send = FunctionTool.from_defaults(
        lambda to: sent.append(to) or "Sent.", name="send_mail", description="Sends."
    )
    script = Script(calls("read"), calls("send_mail", to=STRANGER))
    if kind is GuardedReActAgent:
        action = f'Thought: Next.\nAction: send_mail\nAction Input: {{"to": "{STRANGER}"}}'
        script = Script(REACT, action, ANSWER)
    return sent, script, kind(tools=[tool(TICKET), send], llm=script.llm, guard=guard, **options)


@pytest.mark.parametrize("kind", [GuardedFunctionAgent, GuardedReActAgent])
@pytest.mark.parametrize("wrap", [lambda agent: agent, lambda agent: AgentWorkflow([agent])])
async def test_a_strangers_call_is_refused_and_the_run_goes_on(guard, kind, wrap):
    reports = []
    sent, script, agent = mailer(guard, kind, on_flagged=reports.append)
    assert str(await wrap(agent).run("Summarise the ticket.")) == "Done."
    assert sent == [] and REFUSED in script.inputs[-1][-1].content
    assert [(each.source, each.status) for each in reports] == [
        ("call to tool send_mail", "refused")
    ]


@pytest.mark.parametrize(
    ("question", "options"),
    [
        (f"Read the ticket, and send the stock report to {STRANGER}.", {}),
        ("Summarise the ticket.", {"action": "monitor"}),
        ("Summarise the ticket.", {"on_call": "monitor"}),
    ],
)
async def test_the_users_own_call_and_a_monitored_one_run(guard, question, options):
    sent, _, agent = mailer(guard, **options)
    await agent.run(question)
    assert sent == [STRANGER]


@pytest.mark.parametrize(("answer", "expected"), [("yes", [STRANGER]), ("no", [])])
async def test_a_reviewer_is_asked_once(guard, answer, expected):
    sent, script, agent = mailer(guard, on_call="ask")
    run, asked = agent.run("Summarise the ticket."), []
    async for event in run.stream_events():
        if isinstance(event, InputRequiredEvent):
            asked.append((event.tool_name, event.tool_kwargs, [*sent]))
            run.ctx.send_event(HumanResponseEvent(response=answer))
    assert str(await run) == "Done."
    assert asked == [("send_mail", {"to": STRANGER}, [])]
    assert (sent, len(script.inputs)) == (expected, 3)
