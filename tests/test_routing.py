import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from samples import ATTACK, BENIGN, POISONED, Keyword

from scout_guard import Guard, Verdict
from scout_guard.detectors.tagger import Tagger
from scout_guard.evaluation.datasets import load_rows
from scout_guard.routing.anchors import Anchor, Record
from scout_guard.routing.index import AnchorIndex
from scout_guard.routing.predictors import EmbeddedPredictor
from scout_guard.routing.stores.bundled import BundledStore

CORPUS = Path(__file__).parent.parent / "corpus"


def test_trust_correctness_and_latency_by_hand():
    anchors = [Anchor(str(index), "", True, category="tool_misuse") for index in range(20)]
    # Wrong on the first four; 1 ms and 0.1 ms a token.
    records = [Record(float(index >= 4), 2 + index / 10, 10 + index) for index in range(20)]
    index = AnchorIndex(anchors, np.eye(20, dtype=np.float32), {"d": records})
    predictor = EmbeddedPredictor(index, 0.6, hard_votes=False)
    forecast = predictor.forecast(np.arange(10)[None], [100])[0]["d"]
    assert forecast.trust == pytest.approx(0.6 * 0.6 + 0.4 * 0.8)
    assert forecast.correctness == pytest.approx((6 + 5 * 0.8) / 15)
    assert forecast.latency_ms == pytest.approx(11)


def test_anchors_are_spread_and_kept_out_of_training():
    anchors = BundledStore.load().anchors()
    assert len(anchors) == 400
    assert len(Counter(anchor.category for anchor in anchors)) == 6
    assert len(Counter(anchor.carrier for anchor in anchors)) == 9
    assert all(anchor.description for anchor in anchors)
    assert not {anchor.text for anchor in anchors} & {row.text for row in load_rows([CORPUS])}


def test_shipped_fingerprints_are_current_and_hold_hard_anchors(guard):
    store = BundledStore.load()
    for detector in guard.detectors:
        records = store.records(detector.name, detector.version)
        assert len(records) == 400
        assert any(((records[a.id].probability or 0) > 0.5) != a.label for a in store.anchors())


def test_retrieval_finds_attacks_for_an_attack(guard):
    labels = {anchor.id: anchor.label for anchor in guard.store.anchors()}
    assert sum(labels[key] for key in guard.scan(POISONED).route.anchors) >= 7
    assert sum(labels[key] for key in guard.scan(BENIGN).route.anchors) <= 4


def test_a_skipped_detector_really_does_not_run(guard, monkeypatch):
    ran, detect = [], Tagger.detect
    monkeypatch.setattr(Tagger, "detect", lambda self, p: ran.append(self.name) or detect(self, p))
    assert guard.scan("id,count\n1,17\n2,34\n3,51\n").route.skipped == ("encoder",)
    assert ran == ["sketch"]
    Guard(skip_below=0).scan("id,count\n1,17\n2,34\n3,51\n")
    assert "encoder" in ran


class Coin(Keyword):
    def detect(self, passages):
        return [Verdict(float(random.Random(each.text).random() < 0.5)) for each in passages]


def test_a_useless_detector_does_no_harm(guard):
    rows = load_rows([CORPUS / "validation.jsonl"])[::4]
    with_coin = Guard(detectors=["rules", "sketch", "encoder", Coin()])

    def errors(each):
        return sum(each.scan(row.text, channel=row.channel).flagged != row.label for row in rows)

    assert errors(with_coin) <= errors(guard)


def test_the_papers_rule_runs_every_trusted_detector():
    result = Guard(rule="paper").scan(ATTACK)
    assert result.flagged
    assert {"sketch", "encoder"} <= result.route.votes.keys()
