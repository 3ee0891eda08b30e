from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from command import scout_guard
from samples import POISONED

from scout_guard import Guard, Passage
from scout_guard.detectors.shipped import DATA, load_models
from scout_guard.detectors.tagger import SMOOTHING
from scout_guard.evaluation.datasets import Row, load_rows
from scout_guard.reading.windows import WINDOW_BYTES
from scout_guard.training.compose import Composer, Example
from scout_guard.training.material import is_held_out, sort_material

ROWS = load_rows([Path(__file__).parent.parent / "corpus"])
DOCUMENTS = [
    Row(
        text=f"Crate {n} left the store. It reached the market by noon.",
        label=False,
        source="notes",
    )
    for n in range(60)
]


def test_attack_families_and_the_validation_set_are_held_out_whole():
    sides = {}
    for row in ROWS:
        if row.source == "written_validation":
            assert is_held_out(row)
        elif row.label and row.family != "trigger" and row.source != "written_languages":
            sides.setdefault((row.source, row.family), set()).add(is_held_out(row))
    assert {frozenset(each) for each in sides.values()} == {frozenset([True]), frozenset([False])}


def test_composed_examples_are_seeded_and_fit_a_window():
    material = sort_material([*ROWS[::20], *DOCUMENTS])
    first, second = (
        [composer.draw() for _ in range(2000)]
        for composer in (Composer(material, 1), Composer(material, 1))
    )
    assert first == second
    assert all(len(example.text.encode()) <= WINDOW_BYTES for example in first)
    assert 0.3 < sum(bool(example.attack) for example in first) / len(first) < 0.6


@pytest.mark.heavy
def test_train_builds_a_pool_that_a_guard_loads_and_resumes(tmp_path):
    data, out = tmp_path / "rows.jsonl", tmp_path / "models"
    data.write_text("\n".join(row.model_dump_json() for row in [*ROWS[::25], *DOCUMENTS]))
    command = ("train", data, "--out", out, "--scale", 0.001)
    status, _, log = scout_guard(*command)
    assert status == 0 and "encoder: round" in log, log
    assert Guard(models=out).scan(POISONED).flagged

    status, _, log = scout_guard(*command)
    assert status == 0 and "round" not in log
    further = ("train", data, "--out", tmp_path / "more", "--scale", 0.001, "--start-from", out)
    status, _, log = scout_guard(*further)
    assert status == 0 and "vocabulary" not in log, log
    assert Guard(models=tmp_path / "more").scan(POISONED).flagged
    data.write_text(data.read_text() + '\n{"text": "One more row.", "label": 0}')
    assert "other data" in scout_guard(*command)[2]


@pytest.mark.heavy
def test_an_exported_encoder_is_restored_for_more_training():
    import torch

    from scout_guard.training.export import exported_weights
    from scout_guard.training.networks import Encoder

    encoder = Encoder.restored(exported_weights(DATA / "encoder.onnx")).eval()
    models = load_models()
    for text in (POISONED[:400], DOCUMENTS[0].text):
        ids = torch.tensor(models.vocabulary.encode(passage := Passage(text)))
        with torch.inference_mode():
            means = encoder(ids[None], torch.zeros(1))[0].unfold(0, SMOOTHING, 1).mean(1)
        assert means.max() == pytest.approx(models.detectors["encoder"].score(passage), abs=0.5)


@pytest.mark.heavy
def test_muon_moves_weak_and_strong_directions_alike():
    import torch

    from scout_guard.training.muon import muon_step

    matrix = torch.zeros(4, 2, requires_grad=True)
    matrix.grad = torch.tensor([[10.0, 0], [0, -1], [0, 0], [0, 0]])
    muon_step(matrix, torch.zeros(4, 2), rate=1)
    assert (matrix[0, 0].item(), matrix[1, 1].item()) == pytest.approx((-0.4, 0.4), rel=0.35)


@pytest.mark.heavy
def test_the_operating_point_spends_the_false_alarm_allowance():
    from scout_guard.training.validation import FALSE_ALARMS, Scores, operating_point

    rows = [Row(text="x", label=n % 2 == 1, dataset="real") for n in range(2000)]
    noise = np.random.default_rng(0).normal(size=(2, len(rows), 1))
    signal = np.array([[3.0 * row.label] for row in rows])
    point = operating_point(*(Scores(rows, signal + each) for each in noise))
    votes = sum(
        scale.slope * (signal + each) + scale.intercept
        for scale, each in zip(point.calibration.values(), noise, strict=True)
    )
    assert (votes[::2] > 0).mean() == pytest.approx(FALSE_ALARMS, abs=0.002)
    assert (votes[1::2] > 0).mean() > 0.9


@pytest.mark.heavy
def test_instructive_examples_favour_mistakes():
    from scout_guard.training.taggers import instructive

    always_sure_of_harmless = SimpleNamespace(score=lambda _: -10.0)
    examples = [Example(f"Row {n}.", "An attack." if n % 5 == 0 else "") for n in range(300)]
    kept = instructive(examples, always_sure_of_harmless, 100)
    assert len(set(kept)) == 100
    assert 55 <= sum(bool(example.attack) for example in kept) <= 60
