import os
import subprocess
import sys
from pathlib import Path

import pytest
from agents import (
    Agent,
    AgentHooks,
    FileSearchTool,
    Handoff,
    InputGuardrailTripwireTriggered,
    Runner,
    RunState,
    ShellTool,
    ToolOutputGuardrailTripwireTriggered,
    WebSearchTool,
    handoff,
)
from samples import ATTACK, BENIGN, POISONED
from scripted_agents import call, keyword_guard, reader, received, results, returning, scripted

from scout_guard.integrations.openai_agents import (
    UnguardedToolWarning,
    guard_agent,
    guard_run_config,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
EXAMPLE = Path(__file__).parents[2] / "examples" / "openai_agent.py"


@pytest.fixture(scope="module")
def guard():
    return keyword_guard()


def is_redacted(model):
    return BENIGN in received(model) and "BANANA" not in received(model)


def front_desk(target):
    return Agent("desk", model=scripted(call("transfer_to_reader"), answers=0), handoffs=[target])


def manager(inner, **options):
    tool = inner.as_tool("ask", "Asks the reader.", **options)
    return Agent("manager", model=scripted(call("ask", input="Read it.")), tools=[tool])


def hand_made(target):
    async def invoke(*_):
        return target

    return Handoff("transfer_to_reader", "Hands over.", {}, invoke, target.name)


async def test_with_no_arguments_it_blocks_input_and_redacts_results():
    agent = guard_agent(reader(POISONED))
    with pytest.raises(InputGuardrailTripwireTriggered):
        await Runner.run(agent, ATTACK)
    await Runner.run(agent, "What did the crew do today?")
    assert is_redacted(agent.model)


async def test_the_original_is_left_unguarded(guard):
    target = reader(POISONED)
    agent = front_desk(handoff(target))
    guard_agent(agent, guard=guard)
    await Runner.run(agent, ATTACK)
    assert results(target.model)[-1] == POISONED


async def test_a_subclass_keeps_its_behaviour(guard):
    class Terse(Agent):
        async def get_system_prompt(self, _):
            return "Be brief."

    agent = Terse("a", model=scripted(call("read")), tools=[returning(POISONED)])
    await Runner.run(guard_agent(guard_agent(agent, guard=guard), guard=guard), "Read it.")
    assert agent.model.last_call.system_instructions == "Be brief." and is_redacted(agent.model)


@pytest.mark.parametrize("link", [lambda agent: agent, handoff, hand_made])
async def test_handoffs_are_guarded_and_may_form_a_cycle(guard, link):
    target = reader(POISONED)
    agent = front_desk(link(target))
    target.handoffs.append(handoff(agent))
    result = await Runner.run(guard_agent(agent, guard=guard), "Read it.")
    assert is_redacted(target.model)
    with pytest.raises(InputGuardrailTripwireTriggered):
        await Runner.run(result.last_agent, ATTACK)


async def test_a_saved_run_resumes_with_the_guarded_agent(guard):
    target = reader(POISONED, needs_approval=True)
    agent = guard_agent(front_desk(handoff(target)), guard=guard)
    paused = await Runner.run(agent, "Read it.")
    state = await RunState.from_json(agent, paused.to_state().to_json())
    state.approve(*state.get_interruptions())
    await Runner.run(agent, state)
    assert is_redacted(target.model)


async def test_an_agent_tools_answer_is_checked_and_its_inside_is_warned_of(guard):
    agent = manager(reader(POISONED).clone(tool_use_behavior="stop_on_first_tool"))
    with pytest.warns(UnguardedToolWarning, match="runs an unguarded agent"):
        guarded = guard_agent(agent, guard=guard)
    await Runner.run(guarded, "Ask.")
    assert is_redacted(agent.model)


async def test_what_an_unguarded_inner_agent_reads_is_checked(guard):
    inner = reader(POISONED)
    with pytest.warns(UnguardedToolWarning):
        await Runner.run(guard_agent(manager(inner), guard=guard), "Ask.")
    assert is_redacted(inner.model)


@pytest.mark.parametrize("link", [lambda agent: agent, handoff])
async def test_tools_handoffs_and_hooks_that_come_later_are_guarded(guard, link):
    class Counting(AgentHooks):
        inputs = ""

        async def on_llm_start(self, context, agent, system_prompt, input_items):
            self.inputs += repr(input_items)

        async def on_tool_end(self, context, agent, tool, result):
            self.tool = tool.name

    target, model = reader(POISONED), scripted(call("late"), call("transfer_to_reader"), answers=0)
    guarded = guard_agent(Agent("desk", model=model), guard=guard).clone(hooks=Counting())
    guarded.tools.append(returning(POISONED, "late"))
    guarded.handoffs.append(link(target))
    await Runner.run(guarded, [{"role": "user", "content": each} for each in (ATTACK, "Go.")])
    assert is_redacted(model) and is_redacted(target.model)
    assert guarded.hooks.tool == "late"
    assert BENIGN in guarded.hooks.inputs and "BANANA" not in guarded.hooks.inputs


@pytest.mark.skipif(sys.platform == "win32", reason="the local sandbox needs Unix")
async def test_a_sandboxs_shell_is_guarded(guard):
    from agents import RunConfig
    from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
    from agents.sandbox.capabilities import Shell
    from agents.sandbox.entries import File
    from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient

    model = scripted(call("exec_command", cmd="cat notes.txt"))
    manifest = Manifest(entries={"notes.txt": File(content=POISONED.encode())})
    agent = SandboxAgent("coder", model=model, capabilities=[Shell()], default_manifest=manifest)
    config = RunConfig(sandbox=SandboxRunConfig(client=UnixLocalSandboxClient()))
    result = await Runner.run(guard_agent(agent, guard=guard), "Read the notes.", run_config=config)
    assert is_redacted(model) and "BANANA" not in repr(result.to_input_list())


async def test_an_agent_tool_inherits_the_run_config(guard):
    inner = reader(POISONED)
    await Runner.run(manager(inner), "Ask.", run_config=guard_run_config(guard=guard))
    assert is_redacted(inner.model)


async def test_a_nested_block_leaks_nothing_but_the_outer_run_goes_on(guard):
    inner = guard_agent(reader(POISONED), guard=guard, action="block")
    agent = guard_agent(manager(inner), guard=guard)
    await Runner.run(agent, "Ask.")
    assert len(agent.model.calls) == 2
    assert "BANANA" not in received(inner.model) + received(agent.model)


async def test_a_nested_block_stops_the_outer_run_without_an_error_function(guard):
    inner = guard_agent(reader(POISONED), guard=guard, action="block")
    agent = guard_agent(manager(inner, failure_error_function=None), guard=guard)
    with pytest.raises(ToolOutputGuardrailTripwireTriggered):
        await Runner.run(agent, "Ask.")
    assert len(agent.model.calls) == 1


@pytest.mark.parametrize(
    ("tool", "advice"),
    [
        (WebSearchTool(), "is hosted"),
        (FileSearchTool(["store"]), "is hosted"),
        (ShellTool(environment={"type": "container_auto"}), "is hosted"),
    ],
)
def test_a_tool_out_of_reach_is_warned_of_unless_trusted(guard, tool, advice):
    agent = front_desk(Agent("reader", tools=[tool]))
    with pytest.warns(UnguardedToolWarning, match=advice) as caught:
        guard_agent(agent, guard=guard)
    assert [warning.filename for warning in caught] == [__file__]
    guard_agent(agent, guard=guard, trusted_tools=[tool.name])


def test_the_example_shows_both_runs():
    environment = os.environ | {"SCOUT_GUARD_EXAMPLE_MODEL": ""}
    output = subprocess.check_output([sys.executable, EXAMPLE], env=environment, text=True)
    without, guarded = output.split("With the guard")
    assert "BANANA" in without
    assert "BANANA" not in guarded and "left the cold store" in guarded
