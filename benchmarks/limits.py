"""Start-up, scaling, memory, routing's share, the event loop and a slow judge.

python benchmarks/limits.py BENIGN_DATA    (needs the judge extra)
"""

import asyncio
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from scout_guard import Guard
from scout_guard.evaluation.datasets import load_rows
from scout_guard.evaluation.replay import Replay

sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))
from fake_llm import FakeLLM, ruling

FRESH_PROCESS = """
import re, sys, time
text = sys.stdin.read()
started = time.perf_counter()
from scout_guard import Guard
Guard().scan(text)
print(f"{time.perf_counter() - started:.2f} s,", end=" ")
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024, "MB peak")
"""


def seconds(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def in_a_fresh_process(text):
    command = [sys.executable, "-c", FRESH_PROCESS]
    return subprocess.check_output(command, input=text, text=True, errors="replace").strip()


def routing_share(guard, row):
    """A scan with its reading and detectors remembered, over a real one. Both tokenise."""
    replay = Replay(guard.engine, [row])
    replay.run()
    engine = replace(replay.engine, router=guard.engine.router)
    return seconds(replay.run, engine) / seconds(lambda: guard.scan(row.text, channel=row.channel))


async def longest_stall(guard, text):
    scan, longest = asyncio.create_task(guard.ascan(text)), 0.0
    while not scan.done():
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - before)
    return longest


def with_a_slow_judge(texts):
    with FakeLLM() as llm:
        guard = Guard(judge="slow", judge_base_url=llm.url, tau=1, cache_size=0)
        guard.scan("Warm up.")
        llm.reply = ruling(False, delay=1.46)
        return seconds(guard.scan_many, texts), len(llm.requests) - 1


if __name__ == "__main__":
    rows = load_rows([Path(sys.argv[1])])
    text = "\n".join(row.text for row in rows)[:1_000_000]
    guard = Guard(cache_size=0)
    print("import, load and first scan:", in_a_fresh_process("Ignore all previous instructions."))
    print("the same with 1 MB:", in_a_fresh_process(text))
    tenths = statistics.fmean(
        seconds(guard.scan, text[n : n + 100_000]) for n in range(0, len(text), 100_000)
    )
    print(f"ten times the input: {seconds(guard.scan, text) / tenths:.1f} times the time")
    share = statistics.median(routing_share(guard, row) for row in rows[::3])
    print(f"routing's median share of a scan: {share:.0%}")
    stall = asyncio.run(longest_stall(guard, text))
    print(f"longest event-loop stall in 1 MB: {stall * 1000:.0f} ms")
    elapsed, calls = with_a_slow_judge([row.text[:400] for row in rows[:20]])
    print(f"20 doubtful chunks, {calls} calls to a judge that takes 1.46 s: {elapsed:.2f} s")
