import io

import pytest
from adapter_guards import WORD, keyword_guard, scanned
from llama_index.core.agent.workflow import AgentWorkflow
from llama_index.core.base.llms.types import CitableBlock, DocumentBlock, ImageBlock, TextBlock
from llama_index.core.schema import TextNode
from llama_index.core.tools import FunctionTool, RetrieverTool
from llama_index.core.workflow import Context
from pydantic import ValidationError
from samples import ATTACK, BENIGN, POISONED
from scripted_llamaindex import FixedRetriever, Script, calls

from scout_guard import InjectionDetected
from scout_guard.enforcement.notices import WITHHELD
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
    assert [each.resolve_document().read().decode() for each in results(script)] == [REDACTED] * 3


@pytest.mark.parametrize(
    "block", [ImageBlock(image=bytes(range(256))), DocumentBlock(data=b"%PDF-1.7 ...")]
)
async def test_other_files_pass_and_are_reported_as_unread(guard, caplog, block):
    script, agent = make(tool(block), guard=guard)
    await agent.run("Any news?")
    assert results(script) == [block]
    assert f"were not checked: [{block.block_type!r}]" in caplog.text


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
