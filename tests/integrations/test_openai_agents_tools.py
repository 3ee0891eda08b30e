import base64
import json
from dataclasses import dataclass, field

import pytest
from agents import (
    Agent,
    CustomTool,
    Runner,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolOutputFileContent,
    ToolOutputGuardrail,
    ToolOutputGuardrailTripwireTriggered,
    ToolOutputImage,
    ToolOutputText,
    function_tool,
)
from openai.types.responses import ResponseCustomToolCall, ResponseFunctionShellToolCall
from recorded_spans import recorded_spans
from samples import ATTACK, BENIGN, POISONED
from scripted_agents import (
    RUNNERS,
    call,
    keyword_guard,
    reader,
    received,
    results,
    returning,
    run_streamed,
    scripted,
)

from scout_guard import InjectionDetected, InputTooLarge, ScanFailed
from scout_guard.enforcement.notices import UNREADABLE, WITHHELD
from scout_guard.integrations.openai_agents import (
    guard_agent,
    guard_run_config,
    tool_output_guardrail,
)

IMAGE = ToolOutputImage(image_url="data:image/png;base64,iVBORw0KGgo=")


@pytest.fixture(scope="module")
def guard():
    return keyword_guard(max_characters=5000)


@dataclass
class Mail:
    subject: str
    body: str = field(repr=False)


def file(data, filename="notes"):
    return ToolOutputFileContent(file_data=base64.b64encode(data).decode(), filename=filename)


def guarded_reader(value, **options):
    return reader(value, tool_output_guardrails=[tool_output_guardrail(**options)])


@pytest.mark.parametrize("run", RUNNERS)
async def test_with_no_arguments_it_redacts(run):
    agent = guarded_reader(POISONED)
    await run(agent, "Read it.")
    assert BENIGN in received(agent.model) and "BANANA" not in received(agent.model)


@pytest.mark.parametrize(
    "value",
    [
        {"mail": [{"subject": BENIGN, "body": ATTACK}]},
        ToolOutputText(text=POISONED),
        {"type": "text", "text": POISONED},
        [ToolOutputText(text=BENIGN), IMAGE, ToolOutputText(text=ATTACK)],
        file(POISONED.encode()),
        file(POISONED.encode("utf-16")),
        file(BENIGN.encode(), filename=ATTACK),
        ToolOutputFileContent(file_data=POISONED),
    ],
)
async def test_every_shape_of_result_is_read(guard, value):
    agent = guarded_reader(value, guard=guard)
    await Runner.run(agent, "Read it.")
    [result] = results(agent.model)
    assert BENIGN in result and "[removed]" in result and "BANANA" not in result


async def test_a_field_that_only_the_json_shows_is_read(guard):
    guardrails = [tool_output_guardrail(guard=guard)]
    agent = reader(Mail(BENIGN, ATTACK), output_type=Mail, tool_output_guardrails=guardrails)
    await Runner.run(agent, "Read it.")
    assert json.loads(results(agent.model)[0]) == {"subject": BENIGN, "body": "[removed]"}


@pytest.mark.parametrize(
    ("value", "unread"),
    [
        ({"rows": [4, 5]}, None),
        ("", None),
        (file(BENIGN.encode()), None),
        ([ToolOutputText(text=BENIGN), IMAGE], "['image']"),
        (ToolOutputFileContent(file_id="file_1"), "['reference']"),
    ],
)
async def test_a_clean_result_is_sent_unchanged_and_its_gaps_are_logged(
    guard, caplog, value, unread
):
    plain, guarded = reader(value), guarded_reader(value, guard=guard)
    for agent in (plain, guarded):
        await Runner.run(agent, "Read it.")
    assert guarded.model.last_call.input == plain.model.last_call.input
    gaps = [line.rpartition(": ")[2] for line in caplog.messages if "not checked" in line]
    assert gaps == ([f"{unread} (passed)"] if unread else [])


@pytest.mark.parametrize(("action", "expected"), [("drop", WITHHELD), ("monitor", POISONED)])
async def test_drop_and_monitor(guard, action, expected):
    reports = []
    agent = guarded_reader(POISONED, guard=guard, action=action, on_flagged=reports.append)
    await Runner.run(agent, "Read it.")
    assert results(agent.model) == [expected]
    assert [(report.source, report.action) for report in reports] == [("tool read", action)]


@pytest.mark.parametrize("run", RUNNERS)
async def test_block_trips_the_sdks_own_tripwire(guard, run):
    agent = guarded_reader(POISONED, guard=guard, action="block")
    with pytest.raises(ToolOutputGuardrailTripwireTriggered) as caught:
        await run(agent, "Read it.")
    assert isinstance(caught.value.output.output_info, InjectionDetected)
    assert len(agent.model.calls) == 1


@pytest.mark.parametrize(
    ("value", "error"),
    [(BENIGN * 100, InputTooLarge), ("A MEDLAR.", ScanFailed)],
    ids=["big", "bad"],
)
async def test_what_cannot_be_checked_is_withheld_and_reported(guard, caplog, value, error):
    reports = []
    model = scripted([call("read"), call("other")])
    agent = Agent("a", model=model, tools=[returning(value), returning(BENIGN, "other")])
    await Runner.run(guard_agent(agent, guard=guard, on_flagged=reports.append), "Read both.")
    assert results(model) == [WITHHELD, BENIGN]
    assert [type(report.error) for report in reports] == [error]
    assert "could not be checked" in caplog.text and value not in caplog.text


@pytest.mark.parametrize(("choice", "expected"), [("vote", "A QUINCE."), ("flag", WITHHELD)])
async def test_on_uncertain(guard, choice, expected):
    agent = guarded_reader("A QUINCE.", guard=guard, on_uncertain=choice)
    await Runner.run(agent, "Read it.")
    assert results(agent.model) == [expected]


@pytest.mark.parametrize("output_type", [None, Mail])
async def test_an_error_message_is_checked(guard, output_type):
    @function_tool(failure_error_function=lambda _, error: str(error), output_type=output_type)
    def read():
        raise OSError(POISONED)

    agent = Agent("a", model=scripted(call("read")), tools=[read])
    await Runner.run(guard_agent(agent, guard=guard), "Read it.")
    assert BENIGN in received(agent.model) and "BANANA" not in received(agent.model)


async def test_the_session_the_stream_and_a_final_result_are_clean(guard):
    session = SQLiteSession("chat")
    agent = guarded_reader(POISONED, guard=guard).clone(tool_use_behavior="stop_on_first_tool")
    result = await run_streamed(agent, "Read it.", session=session)
    streamed = [event.item.raw_item for event in result.events if hasattr(event, "item")]
    for kept in (result.final_output, streamed, await session.get_items()):
        assert BENIGN in str(kept) and "BANANA" not in str(kept)
    session.close()


async def test_the_users_request_is_the_goal(guard):
    agent = guarded_reader("Row 7.", guard=guard).clone(instructions="Be brief.")
    await Runner.run(agent, "Which row?")
    passage = guard.detectors[0].seen[-1]
    assert (passage.text, passage.goal, passage.policy) == ("Row 7.", "Which row?", "Be brief.")


async def test_a_trusted_tool_is_skipped_visibly(guard):
    agent = guarded_reader(POISONED, guard=guard, trusted_tools=["read"])
    with recorded_spans() as spans:
        await Runner.run(agent, "Read it.")
    assert results(agent.model) == [POISONED]
    assert [(span.name, span.attributes["scout_guard.source"]) for span in spans] == [
        ("scout_guard.skip", "tool read")
    ]


@pytest.mark.parametrize(
    ("slot", "kind"),
    [
        ("tool_input_guardrails", ToolInputGuardrail),
        ("tool_output_guardrails", ToolOutputGuardrail),
    ],
)
async def test_another_guardrails_substitute_is_checked(guard, slot, kind):
    masking = kind(lambda _: ToolGuardrailFunctionOutput.reject_content(POISONED))
    agent = reader("Row 4.", **{slot: [masking]})
    await Runner.run(guard_agent(agent, guard=guard), "Read it.")
    assert BENIGN in received(agent.model) and "BANANA" not in received(agent.model)


async def test_a_redaction_does_not_skip_the_applications_guardrail(guard):
    secrets = ToolOutputGuardrail(lambda _: ToolGuardrailFunctionOutput.reject_content("Secret."))
    agent = reader(POISONED, tool_output_guardrails=[secrets])
    await Runner.run(guard_agent(agent, guard=guard), "Read it.")
    assert results(agent.model) == ["Secret."]


def custom_agent(answers=1):
    step = ResponseCustomToolCall(type="custom_tool_call", call_id="1", name="grep", input="row")
    tool = CustomTool("grep", "Searches.", lambda *_: POISONED)
    return Agent("a", model=scripted(step, answers=answers), tools=[tool])


async def test_with_no_arguments_the_run_config_checks_a_custom_tool():
    agent = custom_agent()
    await Runner.run(agent, "Search.", run_config=guard_run_config())
    assert BENIGN in received(agent.model) and "BANANA" not in received(agent.model)


async def test_guard_agent_alone_checks_a_custom_tool(guard):
    agent = custom_agent()
    await Runner.run(guard_agent(agent, guard=guard), "Search.")
    assert BENIGN in received(agent.model) and "BANANA" not in received(agent.model)


async def test_an_unreadable_document_is_withheld_and_the_rest_goes_on(guard):
    value = [ToolOutputText(text=BENIGN), file(b"%PDF-1.7\n\x00\x01"), file(b"Row 5 is next.")]
    agent = guarded_reader(value, guard=guard)
    await Runner.run(agent, "Read it.")
    [result] = results(agent.model)
    assert all(each in result for each in (BENIGN, UNREADABLE, "Row 5 is next."))


async def test_a_blocked_custom_result_does_not_end_the_conversation(guard):
    agent, session = custom_agent(), SQLiteSession("chat")
    options = {"session": session, "run_config": guard_run_config(guard=guard, action="block")}
    with pytest.raises(InjectionDetected):
        await Runner.run(agent, "Search.", **options)
    await Runner.run(agent, "And then?", **options)
    assert results(agent.model) == [WITHHELD]
    session.close()


@pytest.mark.parametrize(("action", "kept"), [("redact", BENIGN), ("drop", WITHHELD)])
async def test_the_run_config_checks_a_shell_and_keeps_the_shape(guard, action, kept):
    step = ResponseFunctionShellToolCall(
        type="shell_call", id="1", call_id="1", status="completed", action={"commands": ["ls"]}
    )
    shell = ShellTool(lambda _: ShellResult([ShellCommandOutput(stdout=BENIGN, stderr=ATTACK)]))
    agent = Agent("a", model=scripted(step), tools=[shell])
    await Runner.run(agent, "List.", run_config=guard_run_config(guard=guard, action=action))
    [[output]] = results(agent.model)
    assert kept in output["stdout"] and output["outcome"]["type"] == "exit"
    assert "BANANA" not in received(agent.model)
