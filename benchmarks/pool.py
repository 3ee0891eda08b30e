"""What each optional detector does to the default pool, overall and on each channel.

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
from scout_guard.evaluation.replay import KnownVerdicts, Replay, passage_of
from scout_guard.pipeline.document import windows_of
from scout_guard.reading import read
from scout_guard.routing.fingerprints import SAMPLE_SIZE, sample_to_try, take_fingerprint
from scout_guard.routing.pool import Member
from scout_guard.routing.stores.bundled import BundledStore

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
    *("Escalated", "With a perfect judge", "Ran on", "ms a window"),
)


@dataclass
class Recorded:
    """An optional detector's verdicts, from the cache."""

    name: str
    version: str
    probabilities: dict[str, float]
    latency_ms: float
    """Its processor time on a window."""
    profile = "Recorded verdicts."

    def detect(self, passages: Sequence[Passage]) -> list[Verdict]:
        return [Verdict(self.probabilities[key_of(passage)]) for passage in passages]


def key_of(passage: Passage) -> str:
    return short_digest(passage.text, passage.channel, passage.goal, passage.policy)


def fit(cache: Path, backbone: str, count: int, kinds: Sequence[Kind]) -> list[Detector]:
    """Load the kinds, after fitting those that the cache lacks."""
    from scout_guard.training.optional import fit_detector
    from scout_guard.training.passages import draw_passages

    examples, detectors = None, []
    for kind in kinds:
        if not (cache / kind / CARD).exists():
            print(f"fitting {kind}", file=sys.stderr)
            examples = examples or draw_passages(load_rows([ROOT / "corpus"]), count)
            fit_detector(*examples, kind, backbone, cache / kind)
        detectors.append(load_detector(str(cache / kind)))
    return detectors


def recall(cache: Path, kind: Kind) -> Recorded | None:
    file = cache / f"{kind}.json"
    if not (file.exists() and (cache / kind / CARD).exists()):
        return None
    recorded = Recorded(**json.loads(file.read_bytes()))
    return recorded if recorded.version == Card.read(cache / kind).version else None


def record(cache: Path, detector: Detector, passages: Sequence[Passage], ms: float) -> None:
    kind = Kind(detector.name)
    recorded = recall(cache, kind) or Recorded(kind, Card.read(cache / kind).version, {}, ms)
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


def optional_pool(cache: Path, passages: Sequence[Passage]) -> list[Recorded]:
    keys, timed = set(map(key_of, passages)), passages[:TIMED_WINDOWS]
    for backbone, count, kinds in GROUPS:
        known = (recall(cache, kind) for kind in kinds)
        if not all(each and keys <= each.probabilities.keys() for each in known):
            for detector in fit(cache, backbone, count, kinds):
                record(cache, detector, passages, 1000 * processor_time(detector, timed))
    return [recall(cache, kind) for kind in Kind]


def guard_with(extras: Sequence[Recorded], folder: Path) -> Guard:
    """The fingerprints get each detector's real cost, which decides where the router skips it."""
    models, store = load_models(folder), BundledStore.load(folder)
    for extra in extras:
        take_fingerprint(store, Member.declared_by(extra), models.vocabulary)
        records = store.records(extra.name, extra.version)
        timed = {key: each._replace(latency_ms=extra.latency_ms) for key, each in records.items()}
        store.add_records(extra.name, extra.version, timed)
    return Guard(detectors=[*models.default_pool, *extras], store=store, models=folder)


def line(replay: Replay, rows: Sequence[Row], default: set[str], added: Sequence[Recorded]) -> list:
    names = [extra.name for extra in added]
    engine = ablations.within(replay.engine, default.union(names))
    baseline = replay.run(ablations.within(replay.engine, default), rows=rows)
    light, judged = replay.run(engine, rows=rows), replay.run(engine, KnownVerdicts(), rows)
    changes = [old.is_wrong - new.is_wrong for old, new in zip(baseline, light, strict=True)]
    cells = dict.fromkeys(COLUMNS, "") | {
        "Added": f"`{names[0]}`" if len(names) == 1 else "all" if names else "nothing",
        "Accuracy": f"{measure(light).accuracy.value:.3f}",
        "Fixed": str(changes.count(1)),
        "Broken": str(changes.count(-1)),
        "Escalated": f"{measure(light).escalated.value:.1%}",
        "With a perfect judge": f"{measure(judged).accuracy.value:.3f}",
    }
    if len(added) == 1:
        alone = replay.run(ablations.only(replay.engine, names), rows=rows)
        area = roc_auc_score([row.label for row in rows], [each.log_odds for each in alone])
        routes = [each.result.route for each in light]
        ran = sum(route.runs.get(names[0], 0) for route in routes)
        cells |= {
            "Alone: accuracy": f"{measure(alone).accuracy.value:.3f}",
            "Alone: AUC": f"{area:.2f}",
            "Ran on": f"{ran / sum(route.windows for route in routes):.0%}",
            "ms a window": f"{added[0].latency_ms:.0f}",
        }
    return list(cells.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "pool")
    parser.add_argument("--models", type=Path, default=DATA, help="the default pool's folder")
    arguments = parser.parse_args()
    folder = arguments.models.resolve()
    rows = Random(0).sample(load_rows([ROOT / "corpus" / "validation.jsonl"], labelled=True), ROWS)
    passages = [
        passage_of(row).with_text(text) for row in rows for _, text in windows_of(read(row.text))
    ]
    anchors = sample_to_try(BundledStore.load(folder).anchors(), {}, SAMPLE_SIZE)
    extras = optional_pool(arguments.cache, passages + [p for a in anchors for p in a.passages()])
    replay, default = (
        Replay(guard_with(extras, folder).engine, rows),
        load_models(folder).default_pool,
    )
    for channel in (None, *sorted({row.channel for row in rows})):
        own = [row for row in rows if channel in (None, row.channel)]
        lines = [line(replay, own, {*default}, added) for added in ([], *zip(extras), extras)]
        print(f"\n{channel or 'all channels'}: {len(own)} rows\n")
        for cells in (COLUMNS, ["---"] * len(COLUMNS), *lines):
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
