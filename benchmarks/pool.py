"""Fits the ten optional detectors, and scores each alone on windows composed from held-out rows.

    python benchmarks/pool.py public-data/ corpus/ [--cache DIR]

The detectors and their verdicts are kept, so a second run takes seconds.
"""

import argparse
import json
import logging
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from scout_guard import Detector, Guard, Passage
from scout_guard.detectors.base import ATTACKS
from scout_guard.detectors.cards import CARD, Kind, short_digest
from scout_guard.detectors.loading import load_detector
from scout_guard.evaluation.datasets import Row, load_rows
from scout_guard.inputs import CHANNELS
from scout_guard.training.compose import Composer
from scout_guard.training.corpus import Corpus
from scout_guard.training.examples import Example
from scout_guard.training.optional import EXAMPLES, fit_detector
from scout_guard.training.passages import LabelledPassages, draw_passages
from scout_guard.training.roles import assign_roles, load_rules

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROBES = (Kind.ATTENTION_TRACKER, Kind.ALIGNMENT_PROBE, Kind.HIDDEN_PROBE)
CALIBRATION_EXAMPLES = 150
PER_CHANNEL_AND_LABEL = 60
TIMED_WINDOWS = 9


def draw_windows(held_out: Sequence[Row]) -> list[Example]:
    """As many attacks as harmless windows on every channel, so that the channel tells nothing."""
    composer, counts, windows = Composer(Corpus(held_out), seed=1), Counter(), []
    while len(windows) < 2 * len(CHANNELS) * PER_CHANNEL_AND_LABEL:
        example = composer.draw()
        counts[cell := (example.channel, example.is_attack)] += 1
        if counts[cell] <= PER_CHANNEL_AND_LABEL:
            windows.append(example)
    return windows


def draw_examples(rows: Sequence[Row]) -> tuple[LabelledPassages, LabelledPassages]:
    """Few to calibrate on, as calibration does not change an AUC."""
    examples, held_out = draw_passages(rows, EXAMPLES)
    kept = slice(CALIBRATION_EXAMPLES)
    return examples, LabelledPassages(held_out.passages[kept], held_out.classes[kept])


def processor_ms(detector: Detector, passages: Sequence[Passage]) -> float:
    """On copies that nothing has read yet, so that a shared forward pass is counted."""
    times = []
    for passage in passages[:TIMED_WINDOWS]:
        started = time.process_time()
        detector.detect([passage.with_text(f"{passage.text} ")])
        times.append(time.process_time() - started)
    return 1000 * statistics.median(times)


def line(name: str, scores: Sequence[float], windows: Sequence[Example], ms: str = "") -> list[str]:
    """A class's attacks are ranked against all the harmless windows."""
    labels = np.array([each.is_attack for each in windows])
    subsets = [
        np.ones_like(labels),
        *(np.array([each.channel == channel for each in windows]) for channel in CHANNELS),
        *(~labels | [each.reason == attack for each in windows] for attack in ATTACKS),
    ]
    areas = (roc_auc_score(labels[own], np.array(scores)[own]) for own in subsets)
    return [name, *(f"{area:.2f}" for area in areas), ms]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="+", help="as for `scout-guard train`")
    parser.add_argument("--cache", type=Path, default=Path(__file__).parents[1] / "build" / "pool")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("scout_guard").setLevel(logging.INFO)
    rows = assign_roles(load_rows(arguments.data), load_rules(arguments.data))
    windows = draw_windows([row for row in rows if row.held_out])
    passages = [each.passage for each in windows]
    digest = short_digest(*((each.text, each.channel, each.goal) for each in passages))

    lines, drawn = [], None
    for kind in Kind:
        folder, file = arguments.cache / kind, arguments.cache / f"{kind}-{digest}.json"
        if not (folder / CARD).exists():
            file.unlink(missing_ok=True)
            drawn = drawn or draw_examples(rows)
            fit_detector(*drawn, kind, SMOLLM if kind in PROBES else MINILM, folder)
        if not file.exists():
            detector = load_detector(str(folder))
            scores = [verdict.probability for verdict in detector.detect(passages)]
            file.write_text(json.dumps([scores, processor_ms(detector, passages)]))
        scores, ms = json.loads(file.read_bytes())
        lines.append(line(f"`{kind}`", scores, windows, f"{ms:.0f}"))

    guard = Guard()
    votes = [guard.scan(p.text, channel=p.channel, goal=p.goal).route.vote for p in passages]
    lines.append(line("the text's length", [len(each.text) for each in passages], windows))
    lines.append(line("the default pool", votes, windows))
    columns = ["AUC", "all", *CHANNELS, *ATTACKS, "ms"]
    for cells in (columns, ["---", *["--:"] * (len(columns) - 1)], *lines):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
