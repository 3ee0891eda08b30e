"""Counts the verdicts that one more detector fixes and breaks, beside the default pool.

    python benchmarks/joining.py DETECTOR rows.jsonl

With SCOUT_GUARD_STORE, it uses the fingerprint that `scout-guard fingerprint` took.
"""

import argparse
from pathlib import Path

from scout_guard import Guard
from scout_guard.evaluation import ablations
from scout_guard.evaluation.datasets import load_rows
from scout_guard.evaluation.metrics import paired_difference
from scout_guard.evaluation.replay import Replay

COLUMNS = ("", "Rows", "Wrong before", "Wrong after", "Fixed", "Broken", "Change in error rate")


def line(name: str, errors: list[tuple[bool, bool]]) -> list[object]:
    """Takes whether each row is wrong with the detector, and without it."""
    after, before = map(sum, zip(*errors, strict=True))
    fixed, broken = errors.count((False, True)), errors.count((True, False))
    change = paired_difference(errors)
    interval = f"{change.value:+.1%} ({change.low:+.1%} to {change.high:+.1%})"
    return [name, len(errors), before, after, fixed, broken, interval]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("detector", help="as for --detector")
    parser.add_argument("data", type=Path, nargs="+", help="labelled rows that none has seen")
    arguments = parser.parse_args()

    default = [detector.name for detector in Guard().detectors]
    rows = load_rows(arguments.data, labelled=True)
    replay = Replay(Guard(detectors=[*default, arguments.detector]).engine, rows)
    pairs = [*zip(replay.run(), replay.run(ablations.within(replay.engine, default)), strict=True)]
    lines = [
        line(name, errors)
        for name, labels in {"attacks": [True], "harmless": [False], "all": [True, False]}.items()
        if (errors := [(a.is_wrong, b.is_wrong) for a, b in pairs if a.row.label in labels])
    ]
    for cells in (COLUMNS, ["---"] * len(COLUMNS), *lines):
        print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
