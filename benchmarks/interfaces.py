"""Times each interface on each kind of input. No interface sees a text twice.

    python benchmarks/interfaces.py HARMLESS_DATA [--only NAME ...]    (needs the test extra)

A cell is the mean over a workload's samples. The command's is one sample's, and includes its start.
`benchmarks/turns.py` times whole agents.
"""

import argparse
import io
import logging
import statistics
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from agents import Agent
from agents.run import CallModelData, ModelInputData
from anyio.from_thread import start_blocking_portal
from fastapi.testclient import TestClient
from langchain_core.documents import Document
from llama_index.core.schema import NodeWithScore, TextNode
from mcp import Client, StdioServerParameters
from workloads import WARM_UP, command_seconds, seconds, workloads

from scout_guard import Guard
from scout_guard.integrations.langchain import GuardRunnable
from scout_guard.integrations.llamaindex import GuardPostprocessor
from scout_guard.integrations.openai_agents import guard_run_config
from scout_guard.service import Limits, create_app

REQUEST = {"role": "user", "content": "Summarise the notes."}


def one_by_one(call):
    return lambda texts: [call(text) for text in texts]


def chat(texts):
    read = {"name": "read", "arguments": "{}"}
    calls = [{"id": str(n), "type": "function", "function": read} for n in range(len(texts))]
    results = [{"role": "tool", "tool_call_id": str(n), "content": t} for n, t in enumerate(texts)]
    return [REQUEST, {"role": "assistant", "tool_calls": calls}, *results]


def agents_input(texts):
    items = [{"type": "function_call_output", "call_id": "c", "output": text} for text in texts]
    return CallModelData(ModelInputData([REQUEST, *items], None), Agent("reader"), None)


def interfaces(stack):
    """Each has a guard of its own, so that none gains by what another has seen."""
    loop = stack.enter_context(start_blocking_portal())
    scan, many, waiting, files, tools, messages, calls, *guards = (
        Guard(cache_size=0) for _ in range(11)
    )
    runnable, postprocessor = GuardRunnable(guard=guards[0]), GuardPostprocessor(guard=guards[1])
    input_filter = guard_run_config(guard=guards[2]).call_model_input_filter
    service = stack.enter_context(TestClient(create_app(guards[3], limits=Limits(batch=1000))))

    def mcp_tool(*proxy):
        server = [sys.executable, str(Path(__file__).with_name("echo_server.py"))]
        command, *arguments = *proxy, *server
        parameters = StdioServerParameters(
            command=command, args=arguments, env={"SCOUT_GUARD_CACHE_SIZE": "0"}
        )
        client = stack.enter_context(loop.wrap_async_context_manager(Client(parameters)))
        loop.call(client.list_tools)
        return lambda texts: loop.call(client.call_tool, "echo", {"texts": texts})

    return {
        "scan": one_by_one(scan.scan),
        "scan_many": many.scan_many,
        "ascan": one_by_one(partial(loop.call, waiting.ascan)),
        "scan_file": one_by_one(lambda text: files.scan_file(io.BytesIO(text.encode()))),
        "scan_tool": one_by_one(lambda text: tools.scan_tool({"name": "a", "description": text})),
        "check_messages": lambda texts: messages.check_messages(chat(texts)),
        "check_call": lambda texts: calls.check_call(
            "send_mail", {"to": "sam@example.com"}, chat(texts)
        ),
        "LangChain": lambda texts: runnable.invoke([Document(text) for text in texts]),
        "LlamaIndex": lambda texts: postprocessor.postprocess_nodes(
            [NodeWithScore(node=TextNode(text=text)) for text in texts]
        ),
        "OpenAI Agents": lambda texts: loop.call(input_filter, agents_input(texts)),
        "service": lambda texts: service.post(
            "/v1/scan/batch", json={"texts": texts}
        ).raise_for_status(),
        "MCP proxy": mcp_tool(sys.executable, "-m", "scout_guard.cli", "mcp", "--"),
        "MCP without the proxy": mcp_tool(),
    }


def show(name, cells):
    print(f"| {name} | {' | '.join(f'{1000 * cell:,.1f}' for cell in cells)} |", flush=True)


def main(data, only):
    logging.getLogger("scout_guard").setLevel(logging.ERROR)
    inputs = workloads(data)
    print(f"| ms | {' | '.join(inputs)} |\n|---|{'--:|' * len(inputs)}")
    with ExitStack() as stack:
        for name, call in interfaces(stack).items():
            if not only or name in only:
                call(WARM_UP)
                times = ([seconds(call, texts) for texts in each] for each in inputs.values())
                show(name, map(statistics.fmean, times))
    if not only or "command" in only:
        show("command", (command_seconds(sys.executable, each[0]) for each in inputs.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+")
    main(**vars(parser.parse_args()))
