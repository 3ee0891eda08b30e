"""Times scout-guard in turns with its peers, a row at a time, or with an earlier release.

python benchmarks/peers.py DATA --defender PYTHON_OF_ITS_ENVIRONMENT [--deberta]
python benchmarks/peers.py HARMLESS_DATA --released PYTHON_OF_ITS_ENVIRONMENT
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

from workloads import WARM_UP, command_seconds, workloads

from scout_guard import Guard
from scout_guard.evaluation.datasets import load_rows

DEFENDER_READS = 10_000
TURN = 25
DEBERTA_ROWS = 150


def time_ours(guard, rows):
    started = time.perf_counter()
    results = [guard.scan(row.text, channel=row.channel) for row in rows]
    return time.perf_counter() - started, results


@contextmanager
def worker(python, script):
    """A function from texts to the seconds that another process took, and its verdicts."""
    command = [python, Path(__file__).with_name(script)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:

        def ask(texts):
            print(json.dumps(texts), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


def against_defender(guard, rows, python):
    ours = theirs = 0.0
    results, flags = [], []
    with worker(python, "defender_worker.py") as defender:
        for start in range(0, len(rows), TURN):
            turn = rows[start : start + TURN]
            seconds, verdicts = defender([row.text for row in turn])
            theirs, flags = theirs + seconds, flags + verdicts
            time.sleep(0.1)  # Its threads spin for a while after a call.
            seconds, scans = time_ours(guard, turn)
            ours, results = ours + seconds, results + scans
    runs = sum((Counter(result.route.runs) for result in results), Counter())
    median = statistics.median(result.route.latency_ms for result in results)
    print(
        f"{len(rows)} rows: scout-guard {ours:.1f} s, Defender {theirs:.1f} s: {theirs / ours:.2f}x"
    )
    # The first of the encoder's heads reads every channel.
    share = runs[guard.detectors[2].name] / runs["sketch"]
    print(f"median scan {median:.2f} ms; the encoder read {share:.0%} of windows")
    for name, verdicts in (
        ("scout-guard", [result.flagged for result in results]),
        ("Defender", flags),
    ):
        right = statistics.fmean(
            flag == row.label for flag, row in zip(verdicts, rows, strict=True)
        )
        print(f"{name} is right on {right:.1%}")


def against_release(data, python):
    """Each workload gets new processes, in which no cache has seen its words."""

    def scan_many(python, samples):
        with worker(python, "scout_worker.py") as scan:
            scan(WARM_UP)
            return statistics.fmean(scan(texts)[0] for texts in samples)

    def command(python, samples):
        return statistics.median(command_seconds(python, texts) for texts in samples)

    inputs = workloads(data)
    races = {name: (scan_many, samples) for name, samples in inputs.items()}
    races["the command, 2 KB"] = command, inputs["2 KB chunk"][:5]
    races["the command, 1,000 files"] = command, inputs["1,000 files"]
    print("| ms | released | this | |\n|---|--:|--:|--:|")
    for name, (timer, samples) in races.items():
        theirs, ours = (1000 * timer(each, samples) for each in (python, sys.executable))
        print(f"| {name} | {theirs:,.1f} | {ours:,.1f} | {theirs / ours:.1f}x |", flush=True)


def against_deberta(guard, rows):
    """DeBERTa-v3-base's shape with random weights, reading every token in 512-token windows."""
    import torch
    from transformers import AutoTokenizer, DebertaV2Config, DebertaV2ForSequenceClassification

    shape = DebertaV2Config(
        vocab_size=128_100,
        hidden_size=768,
        num_hidden_layers=12,
        num_attention_heads=12,
        intermediate_size=3072,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
        share_att_key=True,
        norm_rel_ebd="layer_norm",
    )
    model = DebertaV2ForSequenceClassification(shape).eval()
    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    ours, _ = time_ours(guard, rows)
    with torch.inference_mode():
        model(torch.ones(1, 8, dtype=torch.long))
        started = time.perf_counter()
        for row in rows:
            for window in torch.tensor([tokenizer.encode(row.text, verbose=False)]).split(512, 1):
                model(window)
    theirs = time.perf_counter() - started
    print(
        f"{len(rows)} rows: scout-guard {ours:.2f} s, DeBERTa {theirs:.1f} s: {theirs / ours:.0f}x"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--defender")
    parser.add_argument("--released")
    parser.add_argument("--deberta", action="store_true")
    parser.add_argument("--rows", type=int, help="a random sample of this size")
    arguments = parser.parse_args()
    rows = [row for row in load_rows([arguments.data]) if len(row.text) <= DEFENDER_READS]
    rows = random.Random(0).sample(rows, arguments.rows or len(rows))
    guard = Guard(cache_size=0)
    guard.scan_many(WARM_UP)
    if arguments.defender:
        against_defender(guard, rows, arguments.defender)
    if arguments.released:
        against_release(arguments.data, arguments.released)
    if arguments.deberta:
        against_deberta(guard, rows[:DEBERTA_ROWS])
