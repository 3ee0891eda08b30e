"""What the 50th turn of a conversation costs against the 5th, with and without the guard.

    python benchmarks/turns.py [--size CHARACTERS] [--turns 50] [--repeats 3]

Each turn has a request, one tool call, a new result of the same size, and an answer.
Models are scripted, so the figures are processor time in the framework and the guard alone.
"""

import argparse
import asyncio
import itertools
import random
import statistics
import sys
import time
from pathlib import Path

from scout_guard import Guard

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

_SENTENCES = (
    "Crate {} left the cold store on time and reached the market before noon.",
    "The crew pruned row {} and stacked the cuttings by the north gate.",
    "Order {} was packed on Tuesday, and the driver signed for it.",
)
_random, _ids = random.Random(0), itertools.count()


def notes(size):
    lines = (_random.choice(_SENTENCES).format(_random.randrange(10**6)) for _ in range(size // 60))
    return " ".join(lines)[:size]


def no_framework(guard, read):
    chat = []

    async def turn(request):
        call = {"id": f"c{next(_ids)}", "function": {"name": "read", "arguments": "{}"}}
        chat.append({"role": "user", "content": request})
        if guard:
            guard.check_call("read", {}, guard.check_messages(chat))
        chat.append({"role": "assistant", "content": None, "tool_calls": [call]})
        chat.append({"role": "tool", "tool_call_id": call["id"], "content": read()})
        if guard:
            guard.check_messages(chat)
        chat.append({"role": "assistant", "content": "Done."})

    return turn


def langchain(guard, read):
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage
    from scripted_langchain import ScriptedChat

    from scout_guard.integrations.langchain import GuardMiddleware

    model, chat = ScriptedChat(), []
    agent = create_agent(model, [read], middleware=[GuardMiddleware(guard=guard)] if guard else [])

    async def turn(request):
        call = {"name": "read", "args": {}, "id": f"c{next(_ids)}"}
        model.replies, model.inputs = [AIMessage("", tool_calls=[call])], []
        chat[:] = agent.invoke({"messages": [*chat, request]})["messages"]

    return turn


def openai_agents(guard, read):
    from agents import Agent, RunConfig, Runner, function_tool
    from agents.testing import function_call
    from scripted_agents import scripted

    from scout_guard.integrations.openai_agents import guard_agent

    agent, chat = Agent("a", tools=[function_tool(read)]), []
    agent = guard_agent(agent, guard=guard) if guard else agent

    async def turn(request):
        model = scripted(function_call("read", {}, call_id=f"c{next(_ids)}"))
        config = RunConfig(model=model, tracing_disabled=True)
        result = await Runner.run(
            agent, [*chat, {"role": "user", "content": request}], run_config=config
        )
        chat[:] = result.to_input_list()

    return turn


def llamaindex(guard, read):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.memory import ChatMemoryBuffer
    from scripted_llamaindex import Script, calls

    from scout_guard.integrations.llamaindex import GuardedFunctionAgent

    script, memory = Script(), ChatMemoryBuffer(token_limit=10**9, tokenizer_fn=lambda _: [])
    options = {"tools": [read], "llm": script.llm, "streaming": False}
    agent = GuardedFunctionAgent(guard=guard, **options) if guard else FunctionAgent(**options)

    async def turn(request):
        script.replies, script.inputs = [calls("read")], []
        script.replies[0].blocks[0].tool_call_id = f"c{next(_ids)}"
        await agent.run(request, memory=memory)

    return turn


async def milliseconds(make, guard, options):
    """The median over the three turns around the 5th, and over the last three."""

    def read() -> str:
        """Read the newest notes."""
        return notes(options.size)

    early, late = [], []
    for _ in range(options.repeats):
        turn, times = make(guard, read), []
        for _ in range(options.turns):
            start = time.process_time()
            await turn(f"What do the notes say about order {next(_ids)}?")
            times.append(1000 * (time.process_time() - start))
        early += times[3:6]
        late += times[-3:]
    return statistics.median(early), statistics.median(late)


async def main():
    adapters = {
        each.__name__: each for each in (no_framework, langchain, openai_agents, llamaindex)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=4000)
    parser.add_argument("--turns", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=adapters, nargs="+", default=adapters)
    options, guard = parser.parse_args(), Guard()
    print("| Adapter | 5th turn | last turn | ratio | 5th, unguarded | last, unguarded |")
    print("|---|---|---|---|---|---|")
    for name in options.only:
        early, late = await milliseconds(adapters[name], guard, options)
        plain = await milliseconds(adapters[name], None, options)
        print(f"| {name} | {early:.1f} ms | {late:.1f} ms | {late / early:.2f} ", end="")
        print("| {:.1f} ms | {:.1f} ms |".format(*plain))


if __name__ == "__main__":
    asyncio.run(main())
