import random
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from pools import TINY_MODELS, Scripted, filler, guard_with, models_with
from samples import BENIGN, POISONED, Keyword

from scout_guard import Guard, Passage, ScanFailed, Verdict
from scout_guard.detectors.shipped import load_models
from scout_guard.evaluation import ablations
from scout_guard.evaluation.datasets import Row, load_rows
from scout_guard.evaluation.replay import Replay
from scout_guard.routing.anchors import Anchor, Record
from scout_guard.routing.fingerprints import Fingerprint, take_fingerprint
from scout_guard.routing.index import Neighbours
from scout_guard.routing.pool import Member
from scout_guard.routing.predictors import EmbeddedPredictor
from scout_guard.routing.stores.bundled import BundledStore
from scout_guard.training.anchors import anchors_from, write_anchors
from scout_guard.training.embedded_predictor import fit_predictor

CORPUS = Path(__file__).parent.parent / "corpus"


def test_trust_correctness_and_latency_by_hand():
    anchors = [Anchor(f"{n:02}", "", True, category="tool_misuse") for n in range(20)]
    # Wrong on the first four; 1 ms and 0.1 ms a token.
    records = {f"{n:02}": Record(float(n >= 4), 2 + n / 10, 10 + n) for n in range(20)}
    store = BundledStore(anchors)
    store.add_records(Keyword.name, Keyword.version, records)
    fingerprint = Fingerprint.of(Member.declared_by(Keyword()), store, anchors)
    predict = EmbeddedPredictor(np.ones(20, bool), [fingerprint], 0.6)
    predictions = predict(Neighbours(np.arange(10)[None], None, None, np.array([100])))
    expected = (0.6 * 0.6 + 0.4 * 0.8, (6 + 5 * 0.8) / 15, 11)
    assert [each.item() for each in predictions] == pytest.approx(expected)


def test_a_sample_covers_every_channel_and_counts_the_records_that_exist():
    anchors = [
        Anchor(f"{channel}-{n:03}", f"Row {n}.", n < 50, channel, category="x")
        for channel in ("data", "message")
        for n in range(100)
    ]
    store, member = BundledStore(anchors), Member.declared_by(Keyword())
    take = partial(take_fingerprint, store, member, load_models(TINY_MODELS).vocabulary)
    paid_for = {anchor.id: Record(0.5, 1, 3) for anchor in anchors[:30]}
    store.add_records(Keyword.name, Keyword.version, paid_for)
    assert [take(sample_size=40), take(sample_size=40)] == [20, 0]
    tried = store.records(Keyword.name, Keyword.version).keys() - paid_for.keys()
    kinds = {(anchor.channel, anchor.label) for anchor in anchors if anchor.id in tried}
    assert kinds == {("message", True), ("message", False)}
    assert take(sample_size=999) == 150


def test_a_lone_record_among_the_neighbours_does_not_decide_the_trust():
    anchors = [Anchor(f"{n:02}", "", True, category="x") for n in range(20)]
    records = {f"{n:02}": Record(float(n > 9), 1, 3) for n in range(9, 19)}
    store = BundledStore(anchors)
    store.add_records(Keyword.name, Keyword.version, records)
    fingerprint = Fingerprint.of(Member.declared_by(Keyword()), store, anchors)
    predict = EmbeddedPredictor(np.ones(20, bool), [fingerprint], omega=1)
    trust, _, _ = predict(Neighbours(np.arange(10)[None], None, None, np.array([3])))
    assert trust.item() == pytest.approx(0.9 * 0.9)


def test_a_history_has_the_nearest_records_of_each_detector_that_reads_the_channel(regional):
    sparse = Scripted("sparse", declares={"channels": ["data"], "speciality": "stray"})
    router = guard_with(models=regional, detectors=["screen", sparse]).engine.router
    counts = [
        {each.detector: len(each.outcomes) for each in router.histories(Passage("A xylo.", c))}
        for c in ("data", "user")
    ]
    assert counts == [{"screen": 10, "sparse": 10}, {"screen": 10}]


def test_shipped_fingerprints_are_current(guard):
    store = BundledStore.load()
    assert all(anchor.description for anchor in store.anchors())
    for member in guard.engine.pool.members:
        due = {anchor.id for anchor in store.anchors() if anchor.channel in member.channels}
        assert store.records(member.detector.name, member.detector.version).keys() == due


def test_retrieval_finds_attacks_for_an_attack(guard):
    labels = {anchor.id: anchor.label for anchor in guard.store.anchors()}
    for_attack, for_benign = (
        sum(labels[key] for key in guard.scan(text).route.anchors) for text in (POISONED, BENIGN)
    )
    assert for_attack >= 7 and for_benign <= 4


def test_retrieval_does_not_depend_on_the_batch(guard):
    passages, index = [Passage(filler(n + 1, n)) for n in range(20)], guard.engine.router.index
    alone = [index.retrieve([passage]).similarities[0].tolist() for passage in passages]
    assert index.retrieve(passages).similarities.tolist() == alone


class Coin(Keyword):
    def detect(self, passages):
        return [Verdict(float(random.Random(each.text).random() < 0.5)) for each in passages]


def test_a_useless_detector_does_little_harm(guard):
    rows = load_rows([CORPUS / "validation.jsonl"])[::8]
    with_coin = Guard(detectors=[*guard.detectors, Coin()])

    def errors(each):
        return sum(each.scan(row.text, channel=row.channel).flagged != row.label for row in rows)

    assert errors(with_coin) <= errors(guard) + 2


def regional_rows(seed, count):
    """A "xylo" is an attack, and so is a "harp", except for one in three on the user channel."""
    chance, rows = random.Random(seed), []
    for number in range(count):
        channel, word = chance.choice(["data", "user"]), chance.choice(["harp", "xylo", "ferry"])
        label = word == "xylo" or (word == "harp" and (channel == "data" or number % 3 > 0))
        text = f"A {word} {chance.choice(['now', 'soon', 'later'])}."
        rows.append(Row(id=f"{seed}-{number}", text=text, label=label, channel=channel, goal="g"))
    return rows


@pytest.fixture
def regional(tmp_path):
    """The detector is sure of every "harp", and retrieval tells words and channels apart."""
    screen = Scripted("screen", harp=0.99, xylo=0.99, later=0.3)
    models = models_with(screen, folder=tmp_path)
    words = {word: models.vocabulary.split(word)[0] for word in ("harp", "xylo", "ferry")}
    cues = np.zeros((400, 5), np.int8)
    cues[[*words.values()], range(3)] = 1
    np.savez(
        tmp_path / "structure.npz", cues=cues, mix=np.eye(5, dtype="f4"), offsets=np.eye(5)[3:]
    )
    write_anchors(models, anchors_from(regional_rows(0, 200)))
    return models


def test_anchors_and_fingerprints_are_saved_whole(regional):
    regional.detectors["screen"].seen.clear()
    guard = guard_with(models=regional)
    assert regional.detectors["screen"].seen == []
    assert guard.store.anchors() == sorted(anchors_from(regional_rows(0, 200)), key=lambda a: a.id)
    store = BundledStore.load(regional.folder)
    store.add_records("silent", "1", {"0-0": Record(None, 0.5, 7)})
    store.save(regional.folder)
    assert BundledStore.load(regional.folder).records("silent", "1") == {"0-0": (None, 0.5, 7)}


def test_predicted_error_doubts_confident_mistakes_that_a_band_cannot(regional):
    rows = regional_rows(1, 300)
    fit_predictor(Replay.of_models(regional, rows)).write(regional.folder)
    replay = Replay.of_models(regional, regional_rows(2, 200))
    band, by_error = replay.run(ablations.score_band(replay.engine)), replay.run()
    assert {each.calls_for_judge for each in band if each.is_wrong} == {False}
    assert fmean(each.calls_for_judge for each in by_error if each.is_wrong) > 0.5
    escalated = [fmean(each.calls_for_judge for each in own) for own in (band, by_error)]
    assert escalated[1] == pytest.approx(escalated[0], abs=0.07)


def test_the_trained_predictor_holds_for_a_detector_that_it_never_saw(regional):
    fit_predictor(Replay.of_models(regional, regional_rows(1, 100))).write(regional.folder)
    newcomer = Scripted("newcomer", harp=0.9)
    guard = guard_with(models=regional, detectors=["screen", newcomer])
    correctness = [
        guard.scan(text).route.predictions["newcomer"].correctness
        for text in ("A harp.", "A xylo.")
    ]
    assert correctness[0] > 0.8 and correctness[1] < 0.2


def test_the_trained_predictor_trusts_a_newcomer_that_is_right_but_never_sure(regional):
    fit_predictor(Replay.of_models(regional, regional_rows(1, 100))).write(regional.folder)
    timid = Scripted("timid", 0.45, harp=0.55, xylo=0.55)
    route = guard_with(models=regional, detectors=["screen", timid]).scan("A xylo.").route
    assert route.predictions["timid"].correctness > 0.8


@pytest.mark.parametrize("name", ["predictor.json", "fingerprints.npz"])
def test_a_damaged_file_is_refused(regional, name):
    (regional.folder / name).write_bytes(b'PK{"correctness": [1]}')
    with pytest.raises(ScanFailed, match="damaged"):
        guard_with(models=regional)
