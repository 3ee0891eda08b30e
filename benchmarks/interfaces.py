"""Times each interface on each kind of input, with the result cache off.

python benchmarks/interfaces.py BENIGN_DATA [--defender PYTHON]    (needs the test extra)
"""

import argparse
import asyncio
import html
import json
import logging
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from fastapi.testclient import TestClient
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda
from llama_index.core.schema import NodeWithScore, TextNode

from scout_guard import Guard
from scout_guard.enforcement.chat import check_messages
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.evaluation.datasets import load_rows
from scout_guard.integrations.langchain import GuardRunnable
from scout_guard.integrations.llamaindex import GuardPostprocessor
from scout_guard.service import Limits, create_app

SECONDS_A_CELL = 1.5


def workloads(data):
    """Each is a list of texts, cut from real benign documents."""
    rows = [row for row in load_rows([data]) if row.channel == "data" and not row.label]
    random.Random(0).shuffle(rows)
    prose = "\n".join(row.text for row in rows if row.carrier in ("plain", "email", "markdown"))
    chunks = [prose[start : start + 2000] for start in range(0, len(prose), 2000)]
    pages = "".join(row.text for row in rows if row.carrier == "html")
    pages += "".join(f"<p>{html.escape(chunk)}</p>" for chunk in chunks)
    return {
        "short prompt": ["When does the night train to the coast leave on Sundays?"],
        "2 KB chunk": chunks[:1],
        "20 chunks": chunks[1:21],
        "200 KB page": [pages[:200_000]],
        "1 MB JSON": [json.dumps([{"id": n, "body": c} for n, c in enumerate(chunks)])[:1_000_000]],
        "1,000 files": [row.text for row in rows[:1000]],
    }


def interfaces(guard, client, loop, folder, peer):
    runnable, postprocessor = GuardRunnable(guard=guard), GuardPostprocessor(guard=guard)
    empty = RunnableLambda(lambda documents: documents)

    def command(_):
        subprocess.run(
            [sys.executable, "-m", "scout_guard.cli", "scan", folder], capture_output=True
        )

    def defender(texts):
        print(json.dumps(texts), file=peer.stdin, flush=True)
        peer.stdout.readline()

    async def each_async(texts):
        return [await guard.ascan(text) for text in texts]

    def tool_results(texts):
        return [{"type": "function_call_output", "call_id": "c", "output": text} for text in texts]

    return {
        "scan": lambda texts: [guard.scan(text) for text in texts],
        "scan_many": guard.scan_many,
        "ascan": lambda texts: loop.run(each_async(texts)),
        "LangChain": lambda texts: runnable.invoke([Document(text) for text in texts]),
        "an empty LangChain step": lambda texts: empty.invoke([Document(text) for text in texts]),
        "LlamaIndex": lambda texts: postprocessor.postprocess_nodes(
            [NodeWithScore(node=TextNode(text=text)) for text in texts]
        ),
        # With a new enforcer, which remembers no history.
        "check_messages": lambda texts: check_messages(Enforcer(guard), tool_results(texts), None),
        "service": lambda texts: client.post(
            "/v1/scan/batch", json={"texts": texts}
        ).raise_for_status(),
        "command": command,
    } | ({"Defender": defender} if peer else {})


def median_ms(call, texts):
    times = []
    while sum(times) < SECONDS_A_CELL and len(times) < 300:
        started = time.perf_counter()
        call(texts)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def main(data, defender):
    logging.getLogger("scout_guard").setLevel(logging.ERROR)
    guard, table = Guard(cache_size=0), {}
    worker = [defender, Path(__file__).with_name("defender_worker.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        TestClient(create_app(guard, limits=Limits(batch=1000))) as client,
        asyncio.Runner() as loop,
        subprocess.Popen(worker, **pipes) if defender else nullcontext() as peer,
    ):
        inputs = workloads(data)
        for workload, texts in inputs.items():
            with tempfile.TemporaryDirectory() as folder:
                for index, text in enumerate(texts):
                    Path(folder, f"{index}.txt").write_text(text, errors="replace")
                for name, call in interfaces(guard, client, loop, folder, peer).items():
                    call(["Warm up."]) if name != "command" else None
                    table.setdefault(name, []).append(f"{median_ms(call, texts):,.1f}")
                    print(f"{workload}, {name}: {table[name][-1]} ms", file=sys.stderr)
    print(f"| ms | {' | '.join(inputs)} |\n|---|{'--:|' * len(inputs)}")
    for name, cells in table.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--defender")
    main(**vars(parser.parse_args()))
