"""What each optional detector does to the default pool. Prints the table in docs/detectors.md.

    python benchmarks/pool.py [--cache DIR] [--models DIR]

The first run fits every detector on corpus/. The detectors and their verdicts are kept, so a later
run against other default models takes seconds.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from sklearn.metrics import roc_auc_score

from scout_guard import Detector, Guard, Passage, Verdict
from scout_guard.detectors.cards import CARD, Card, Kind, short_digest
from scout_guard.detectors.loading import load_detector
from scout_guard.detectors.shipped import DATA, load_models
from scout_guard.evaluation import ablations
from scout_guard.evaluation.datasets import Row, load_rows
from scout_guard.evaluation.metrics import measure
from scout_guard.evaluation.recording import Recorder, Recording
from scout_guard.evaluation.replay import Strategy
from scout_guard.pipeline.document import windows_of
from scout_guard.reading import read
from scout_guard.routing.index import passages_of, take_fingerprint
from scout_guard.routing.stores.bundled import BundledStore
from scout_guard.routing.triage import TriagePolicy, next_detectors

ROOT = Path(__file__).parent.parent
ROWS = 200
TIMED_WINDOWS = 7
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROBES = (Kind.ATTENTION_TRACKER, Kind.ALIGNMENT_PROBE, Kind.HIDDEN_PROBE)
GROUPS = (  # Backbone, training examples, kinds.
    (MINILM, 800, [kind for kind in Kind if kind.startswith("embedding")]),
    (MINILM, 800, [Kind.CLASSIFIER]),
    (SMOLLM, 320, PROBES),
)
COLUMNS = (
    *("Added", "Alone: accuracy", "Alone: AUC", "Accuracy", "Fixed", "Broken"),
    *("Escalated", "With a perfect judge", "Ran on", "Cost"),
)


@dataclass
class Recorded:
    """An optional detector's verdicts, from the cache."""

    name: str
    version: str
    probabilities: dict[str, float]
    cost: float
    """Its processor time on a window, over the encoder's."""
    profile = "Recorded verdicts."

    def detect(self, passages: Sequence[Passage]) -> list[Verdict]:
        return [Verdict(self.probabilities[key_of(passage)]) for passage in passages]


def key_of(passage: Passage) -> str:
    return short_digest(passage.text, passage.channel, passage.goal, passage.policy)


def fit(cache: Path, backbone: str, count: int, kinds: Sequence[Kind]) -> list[Detector]:
    """Load the kinds, after fitting those that the cache lacks."""
    from scout_guard.training.lessons import draw_lessons
    from scout_guard.training.optional import fit_detector

    lessons, detectors = None, []
    for kind in kinds:
        if not (cache / kind / CARD).exists():
            print(f"fitting {kind}", file=sys.stderr)
            lessons = lessons or draw_lessons(load_rows([ROOT / "corpus"]), count)
            fit_detector(*lessons, kind, backbone, cache / kind)
        detectors.append(load_detector(str(cache / kind)))
    return detectors


def recall(cache: Path, kind: Kind) -> Recorded | None:
    file = cache / f"{kind}.json"
    if not (file.exists() and (cache / kind / CARD).exists()):
        return None
    recorded = Recorded(**json.loads(file.read_bytes()))
    return recorded if recorded.version == Card.read(cache / kind).version else None


def record(cache: Path, detector: Detector, passages: Sequence[Passage], cost: float) -> None:
    kind = Kind(detector.name)
    recorded = recall(cache, kind) or Recorded(kind, Card.read(cache / kind).version, {}, cost)
    new = [passage for passage in passages if key_of(passage) not in recorded.probabilities]
    print(f"running {kind} on {len(new)} windows", file=sys.stderr)
    for passage, verdict in zip(new, detector.detect(new), strict=True):
        recorded.probabilities[key_of(passage)] = verdict.probability
    (cache / f"{kind}.json").write_text(json.dumps(vars(recorded)))


def processor_time(detector: Detector, passages: Sequence[Passage]) -> float:
    """On copies that nothing has read yet, so that a shared forward pass is counted."""
    times = []
    for passage in passages:
        started = time.process_time()
        detector.detect([replace(passage, text=f"{passage.text} ")])
        times.append(time.process_time() - started)
    return statistics.median(times)


def optional_pool(cache: Path, passages: Sequence[Passage], encoder: Detector) -> list[Recorded]:
    keys, timed = set(map(key_of, passages)), passages[:TIMED_WINDOWS]
    for backbone, count, kinds in GROUPS:
        known = (recall(cache, kind) for kind in kinds)
        if not all(each and keys <= each.probabilities.keys() for each in known):
            for detector in fit(cache, backbone, count, kinds):
                cost = processor_time(detector, timed) / processor_time(encoder, timed)
                record(cache, detector, passages, cost)
    return [recall(cache, kind) for kind in Kind]


def guard_with(extras: Sequence[Recorded], folder: Path) -> Guard:
    """The fingerprints get each detector's real cost, which decides where the router skips it."""
    models, store = load_models(folder), BundledStore(folder)
    encoder = models.detectors["encoder"]
    take_fingerprint(store, encoder, models.vocabulary)
    base = store.records(encoder.name, encoder.version)
    for extra in extras:
        take_fingerprint(store, extra, models.vocabulary)
        records = {
            anchor: replace(each, latency_ms=extra.cost * base[anchor].latency_ms)
            for anchor, each in store.records(extra.name, extra.version).items()
        }
        store.add_records(extra.name, extra.version, records)
    return Guard(detectors=[*models.detectors, *extras], store=store, models=folder)


def within(recording: Recording, names: set[str]) -> Recording:
    """As a smaller pool would have recorded it: no forecast depends on the other detectors."""
    windows = []
    for window in recording.windows:
        light = {name: each for name, each in window.outlook.light.items() if name in names}
        windows.append(replace(window, outlook=replace(window.outlook, light=light)))
    return replace(recording, windows=windows)


def share_run(name: str, recordings: Sequence[Recording], rule: TriagePolicy) -> float:
    ran = []
    for window in (window for recording in recordings for window in recording.windows):
        votes = {}
        while names := next_detectors(window.outlook, votes, rule):
            votes |= {each: window.screened_runs[each].vote for each in names}
        ran.append(name in votes)
    return statistics.fmean(ran)


def table(guard: Guard, rows: Sequence[Row], extras: Sequence[Recorded]) -> list[Sequence[str]]:
    # A judge that is always right shows the most that the escalations could buy.
    recordings = [*map(Recorder(guard, {row.id: row.label for row in rows}).record, rows)]
    rule, costs = guard.engine.router.rule, {extra.name: extra.cost for extra in extras}
    default = guard.engine.router.detectors.keys() - costs.keys()

    def replay(strategy: Strategy, pool: Sequence[Recording]) -> list:
        return [(each.row, strategy.replay(each)) for each in pool]

    def right(pool: Sequence[Recording]) -> set[str]:
        return {row.id for row, got in replay(Strategy(rule), pool) if got.flagged == row.label}

    baseline = right([within(each, default) for each in recordings])

    def line(title: str, added: set[str], name: str | None) -> Sequence[str]:
        pool = [within(each, default | added) for each in recordings]
        light = measure(replay(Strategy(rule), pool))
        judged = measure(replay(Strategy(replace(rule, has_judge=True)), pool))
        cells = dict.fromkeys(COLUMNS, "") | {
            "Added": title,
            "Accuracy": f"{light.accuracy.value:.3f}",
            "Fixed": str(len(right(pool) - baseline)),
            "Broken": str(len(baseline - right(pool))),
            "Escalated": f"{judged.escalated.value:.1%}",
            "With a perfect judge": f"{judged.accuracy.value:.3f}",
        }
        if name:
            alone = replay(ablations.single(name, rule), pool)
            area = roc_auc_score([row.label for row in rows], [got.score for _, got in alone])
            cells |= {
                "Alone: accuracy": f"{measure(alone).accuracy.value:.3f}",
                "Alone: AUC": f"{area:.2f}",
                "Ran on": f"{share_run(name, pool, rule):.0%}",
                "Cost": f"{costs.get(name, 1):.0f}x",
            }
        return list(cells.values())

    return [
        COLUMNS,
        ["---"] * len(COLUMNS),
        line("nothing (alone: `encoder`)", set(), "encoder"),
        *(line(f"`{name}`", {name}, name) for name in costs),
        line("all ten", set(costs), None),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "pool")
    parser.add_argument("--models", type=Path, default=DATA, help="the default pool's folder")
    arguments = parser.parse_args()
    folder = arguments.models.resolve()
    rows = Random(0).sample(load_rows([ROOT / "corpus" / "validation.jsonl"], labelled=True), ROWS)
    passages = [
        Passage(text, row.channel, row.goal, row.policy)
        for row in rows
        for _, text in windows_of(read(row.text))
    ]
    passages += [each for anchor in BundledStore(folder).anchors() for each in passages_of(anchor)]
    extras = optional_pool(arguments.cache, passages, load_models(folder).detectors["encoder"])
    for cells in table(guard_with(extras, folder), rows, extras):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
