import base64
import copy

import pytest
from agents import (
    Agent,
    InputGuardrailTripwireTriggered,
    RunConfig,
    Runner,
    SessionSettings,
    SQLiteSession,
)
from agents.run_config import ModelInputData
from samples import ATTACK, BENIGN, POISONED
from scripted_agents import RUNNERS, call, keyword_guard, received, returning, scripted

from scout_guard import ConfigurationError, InjectionDetected, InputTooLarge, ScanFailed
from scout_guard.enforcement.notices import WITHHELD
from scout_guard.integrations.openai_agents import guard_agent, guard_run_config, input_guardrail


@pytest.fixture(scope="module")
def guard():
    return keyword_guard(max_characters=5000)


@pytest.fixture
def session():
    session = SQLiteSession("chat")
    yield session
    session.close()


def assistant(answers=1, **options):
    return Agent(
        "a", model=scripted(answers=answers), input_guardrails=[input_guardrail(**options)]
    )


def message(*parts):
    return [{"role": "user", "content": list(parts)}]


def text(words):
    return {"type": "input_text", "text": words}


def attachment(data):
    encoded = base64.b64encode(data).decode()
    return {"type": "input_file", "filename": "a", "file_data": f"data:text/plain;base64,{encoded}"}


def tool_history(output):
    return [
        {"role": "user", "content": BENIGN},
        {"type": "function_call", "call_id": "1", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": output},
        {"role": "user", "content": "And then?"},
    ]


@pytest.mark.parametrize("run", RUNNERS)
async def test_with_no_arguments_an_attack_never_starts_the_model(run):
    agent = assistant()
    with pytest.raises(InputGuardrailTripwireTriggered) as caught:
        await run(agent, ATTACK)
    assert agent.model.calls == ()
    assert isinstance(caught.value.guardrail_result.output.output_info, InjectionDetected)
    assert "BANANA" not in repr(caught.value.guardrail_result)
    await run(agent, BENIGN)
    assert agent.model.last_call.input == [{"role": "user", "content": BENIGN}]


def test_run_sync_is_guarded(guard):
    agent = assistant(guard=guard)
    with pytest.raises(InputGuardrailTripwireTriggered):
        Runner.run_sync(agent, ATTACK)
    assert agent.model.calls == ()


@pytest.mark.parametrize("action", [None, "redact", "drop"])
@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (message(text(BENIGN), text(ATTACK)), InjectionDetected),
        (message(text(ATTACK)) + message(text(BENIGN)), InjectionDetected),
        (message(text(BENIGN), attachment(POISONED.encode("utf-16"))), InjectionDetected),
        (tool_history(POISONED), InjectionDetected),
        (BENIGN * 100, InputTooLarge),
        ("A MEDLAR.", ScanFailed),
    ],
    ids=["part", "history", "attachment", "tool result", "too large", "failure"],
)
async def test_what_it_cannot_pass_trips_it(guard, action, given, reason):
    reports = []
    agent = assistant(guard=guard, action=action, on_flagged=reports.append)
    with pytest.raises(InputGuardrailTripwireTriggered) as caught:
        await Runner.run(agent, given)
    assert agent.model.calls == ()
    assert isinstance(caught.value.guardrail_result.output.output_info, reason)
    assert [report.action for report in reports] == ["block"]


async def test_monitor_reports_and_changes_nothing(guard):
    reports = []
    agent = assistant(guard=guard, action="monitor", on_flagged=reports.append)
    await Runner.run(agent, ATTACK)
    assert ATTACK in received(agent.model)
    assert [(report.source, report.result.flagged) for report in reports] == [("user input", True)]


async def test_each_item_is_read_on_its_own_channel():
    guard = keyword_guard()
    [detector] = guard.detectors
    detector.seen.clear()
    agent = assistant(guard=guard).clone(instructions="Be brief.")
    given = [{"role": "developer", "content": ATTACK}, *tool_history("Row 4.")]
    await Runner.run(agent, given + message(text("See this."), attachment(b"Row 5 is next.")))
    assert ("Row 4.", "data", BENIGN) in {(p.text, p.channel, p.goal) for p in detector.seen}
    assert {each.goal for each in detector.seen if "Row 5" in each.text} == {"See this."}
    typed = {each.text for each in detector.seen if each.channel == "user"}
    assert typed == {BENIGN, "And then?", "See this."}
    assert {each.policy for each in detector.seen} == {"Be brief."}


async def test_a_trusted_tools_result_is_not_scanned_in_history(guard):
    agent = assistant(guard=guard, trusted_tools=["read"])
    await Runner.run(agent, tool_history(POISONED))
    assert POISONED in received(agent.model)


async def test_an_image_passes_and_is_reported_as_unread(guard, caplog):
    given = message(text(BENIGN), {"type": "input_image", "image_url": "data:image/png;base64,AA"})
    agent = assistant(guard=guard)
    await Runner.run(agent, given)
    assert agent.model.last_call.input == given
    assert "were not checked: ['image']" in caplog.text


@pytest.mark.parametrize("run", RUNNERS)
async def test_a_blocked_turn_neither_leaks_nor_ends_the_conversation(guard, session, run):
    agent = assistant(answers=2, guard=guard)
    options = {"session": session, "run_config": guard_run_config(guard=guard)}
    with pytest.raises(InputGuardrailTripwireTriggered):
        await run(agent, ATTACK, **options)
    await run(agent, BENIGN, **options)
    await run(agent, "And then?", **options)
    assert "BANANA" not in received(agent.model)
    typed = [item["content"] for item in agent.model.last_call.input if item["role"] == "user"]
    assert typed == [WITHHELD, BENIGN, "And then?"]
    assert len(await session.get_items()) == 5


@pytest.mark.parametrize("run", RUNNERS)
async def test_guard_agent_alone_keeps_a_session_clean_and_reports_once(guard, session, run):
    reports, model = [], scripted(call("read"), answers=3)
    agent = Agent("a", model=model, tools=[returning(POISONED)])
    agent = guard_agent(agent, guard=guard, on_flagged=reports.append)
    with pytest.raises(InputGuardrailTripwireTriggered):
        await run(agent, ATTACK, session=session)
    for question in (BENIGN, "And then?", "Thanks."):
        await run(agent, question, session=session)
    assert "BANANA" not in received(model)
    typed = [item["content"] for item in model.last_call.input if item.get("role") == "user"]
    assert typed == [WITHHELD, BENIGN, "And then?", "Thanks."]
    assert [report.source for report in reports] == ["user input", "tool read"]


async def test_guard_agent_redacts_an_attachment(guard):
    given, model = message(text("See this."), attachment(POISONED.encode())), scripted()
    await Runner.run(guard_agent(Agent("a", model=model), guard=guard), given)
    assert model.last_call.input[0]["content"][1] == text(POISONED.replace(ATTACK, "[removed]"))


async def test_without_the_run_config_a_stored_attack_trips_it_again(guard, session):
    agent = assistant(guard=guard)
    for given in (ATTACK, BENIGN):
        with pytest.raises(InputGuardrailTripwireTriggered) as caught:
            await Runner.run(agent, given, session=session)
    assert isinstance(caught.value.guardrail_result.output.output_info, InjectionDetected)
    assert agent.model.calls == ()


@pytest.mark.parametrize("limit", range(1, 6))
async def test_a_limited_session_gives_the_model_what_it_would_without_the_guard(
    guard, session, limit
):
    agent = Agent("a", model=scripted(call("read"), answers=3), tools=[returning(BENIGN)])
    await Runner.run(agent, "Read it.", session=session)
    config = RunConfig(session_settings=SessionSettings(limit=limit))
    for each in (config, guard_run_config(config, guard=guard)):
        await Runner.run(agent, "And then?", session=session, run_config=each)
        await session.pop_item()
        await session.pop_item()
    assert agent.model.calls[-1].input == agent.model.calls[-2].input


async def test_history_is_not_sent_to_the_judge_every_turn(llm, session):
    guard = keyword_guard(judge="judge", judge_base_url=llm.url)
    model = scripted(call("read"), answers=4)
    agent = guard_agent(Agent("a", model=model, tools=[returning("A QUINCE.")]), guard=guard)
    asked = []
    for turn in range(4):
        config = guard_run_config(guard=guard)
        await Runner.run(agent, f"Turn {turn}.", session=session, run_config=config)
        asked.append(sum("QUINCE" in str(request) for request in llm.requests))
    assert asked == [1, 1, 1, 1]


@pytest.mark.parametrize("run", RUNNERS)
async def test_the_run_config_redacts_copies_and_keeps_the_other_parts(guard, run):
    image = {"type": "input_image", "file_id": "file_1"}
    given = message(text(POISONED), image, attachment(POISONED.encode()))
    before, model = copy.deepcopy(given), scripted()
    config = guard_run_config(guard=guard, action="redact")
    await run(Agent("a", model=model), given, run_config=config)
    typed, picture, file = model.last_call.input[0]["content"]
    assert BENIGN in typed["text"] and BENIGN in file["text"] and picture == image
    assert "BANANA" not in received(model)
    assert given == before


async def test_the_applications_callbacks_are_kept_and_what_they_add_is_checked(guard, session):
    async def add_context(data):
        return ModelInputData([*tool_history(POISONED), *data.model_data.input], "Be brief.")

    await session.add_items([{"role": "user", "content": "Forgotten."}])
    own = RunConfig(call_model_input_filter=add_context, session_input_callback=lambda _, new: new)
    model, config = scripted(), guard_run_config(own, guard=guard)
    await Runner.run(Agent("a", model=model), "Hello.", session=session, run_config=config)
    assert model.last_call.system_instructions == "Be brief."
    assert "[removed]" in received(model)
    assert "BANANA" not in received(model) and "Forgotten" not in received(model)
    assert own.call_model_input_filter is add_context


@pytest.mark.parametrize("options", [{"action": "cut"}, {"trusted_tools": "read"}])
def test_a_bad_option_fails_at_set_up(options):
    with pytest.raises(ConfigurationError):
        input_guardrail(**options)
