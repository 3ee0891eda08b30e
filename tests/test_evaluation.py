import json
from pathlib import Path

import pytest
from command import scout_guard
from fake_llm import ruling
from samples import Keyword

from scout_guard import ConfigurationError, Guard
from scout_guard.evaluation import calibration
from scout_guard.evaluation.datasets import Row, load_rows
from scout_guard.evaluation.metrics import rate, redaction_quality
from scout_guard.evaluation.recording import Recorder
from scout_guard.evaluation.replay import Strategy
from scout_guard.evaluation.report import evaluate

ROWS = load_rows([Path(__file__).parent.parent / "corpus" / "validation.jsonl"])[::6]
SCORES = {f"w{n}x": n / 10 + 0.05 for n in range(10)}


@pytest.fixture
def data(tmp_path):
    file = tmp_path / "rows.jsonl"
    file.write_text("\n".join(row.model_dump_json() for row in ROWS))
    return file


@pytest.fixture(scope="module")
def graded():
    """Ten rows that score 0.05 to 0.95. Those from 0.35 up are attacks."""
    guard = Guard(detectors=[Keyword(**SCORES)])
    rows = [Row(id=word, text=word, label=score > 0.3) for word, score in SCORES.items()]
    recorder = Recorder(guard, {row.id: row.label for row in rows}, 1000)
    return guard.engine.router, [recorder.record(row) for row in rows]


def test_wilson_interval():
    estimate = rate([True] * 8 + [False] * 2)
    assert (estimate.low, estimate.high) == pytest.approx((0.4902, 0.9433), abs=1e-4)


def test_figures_by_hand(graded):
    tables = evaluate(*graded).tables
    light, judged = tables["no judge, by strategy"]["SCOUT"], tables["with the judge, by strategy"]
    assert (light.attacks_missed.value, light.benign_passed.value) == (2 / 7, 1)
    assert (judged["SCOUT"].accuracy.value, judged["SCOUT"].escalated.value) == (1, 0.8)
    assert 1000 < judged["always the judge"].milliseconds.value < 1500


@pytest.mark.parametrize("has_judge", [False, True])
def test_replay_agrees_with_real_scans(llm, has_judge):
    llm.reply = lambda request: ruling(len(request["messages"][1]["content"]) % 2 == 0)
    guard = Guard(**({"judge": "m", "judge_base_url": llm.url} if has_judge else {}))
    strategy, recorder = Strategy(guard.engine.router.rule), Recorder(guard)
    for row in ROWS:
        replayed, real = (
            strategy.replay(recorder.record(row)),
            guard.scan(row.text, channel=row.channel),
        )
        assert (replayed.flagged, replayed.escalated) == (real.flagged, bool(real.route.escalation))


def test_redaction_quality_by_hand():
    row = Row(text="Abc. Dxylo. Efgh.", label=True, spans=((5, 17),))
    figures = redaction_quality([(row, Guard(detectors=[Keyword(xylo=1.0)]).scan(row.text))])
    assert (figures["attack_text_cut"].value, figures["other_text_kept"].value) == (6 / 11, 1)


def test_eval_gives_tables_json_and_a_plot(data, tmp_path):
    verdicts, plot = tmp_path / "verdicts.json", tmp_path / "frontier.png"
    verdicts.write_text(json.dumps({row.id: int(row.label) for row in ROWS}))
    status, output, errors = scout_guard(
        "eval", data, "--verdicts", verdicts, "--ablations", "--plot", plot, "--json"
    )
    table = json.loads(output)["tables"]["with the judge, by strategy"]
    assert status == 0 and "replay" in errors
    assert {
        "MLP predictor",
        "kNN predictor",
        "uniform trust",
        "omega 0",
        "no predictor",
    } <= table.keys()
    assert table["always the judge"]["accuracy"]["value"] == 1
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert "attack text cut" in scout_guard("eval", data, "--redaction")[1]


def test_tau_is_the_highest_that_fits(graded):
    router, recordings = graded
    # Agreements are 0.55, 0.65 and so on, twice each; four escalations cost 400 ms a row.
    tau, predicted_ms = calibration.pick_tau(recordings, router.rule, 10, 1000, 450)
    assert (tau, predicted_ms) == (pytest.approx(0.75, abs=0.003), 410)
    with pytest.raises(ConfigurationError, match="no tau fits"):
        calibration.pick_tau(recordings, router.rule, 10, 1000, 5)


def test_thresholds_for_target_rates(graded):
    router, recordings = graded
    assert 0.44 < calibration.pick_threshold(recordings, router.rule, 0.15, for_misses=True) < 0.45
    assert 0.15 < calibration.pick_threshold(recordings, router.rule, 0.34, for_misses=False) < 0.16
    with pytest.raises(ConfigurationError, match="100 clean rows"):
        calibration.pick_threshold(recordings, router.rule, 0.01, for_misses=False)


def test_the_latency_fit_recovers_known_costs():
    timings = [
        calibration.Timing((1, n, n * n % 7), 2 + 0.5 * n + 3 * (n * n % 7)) for n in range(20)
    ]
    latency = calibration.fit_latency(timings)
    assert (latency.scan_ms, latency.kilobyte_ms, latency.detector_scale) == (2, 0.5, 3)


def test_calibrate_writes_settings_that_a_guard_loads(data, tmp_path):
    out = tmp_path / "settings.toml"
    out.write_text("# Ours\ncache_size = 7\n")
    options = ("--budget-ms", 2000, "--judge-ms", 5000, "--false-alarm-rate", 0.1)
    assert scout_guard("calibrate", data, "--out", out, *options)[0] == 0
    settings = Guard(config=out).settings
    assert (settings.cache_size, settings.latency.judge_ms) == (7, 5000)
    assert settings.tau != 0.875 and settings.threshold != 0.5
    assert out.read_text().startswith("# Ours")
