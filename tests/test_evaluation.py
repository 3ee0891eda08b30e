import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
from command import scout_guard
from fake_llm import ruling
from pools import TINY_MODELS, Scripted, filler, guard_with, models_with, specialist
from samples import Keyword
from typer.testing import CliRunner

from scout_guard import ConfigurationError, Guard
from scout_guard.cli import app
from scout_guard.evaluation import calibration
from scout_guard.evaluation.datasets import Row, load_rows
from scout_guard.evaluation.metrics import paired_difference, rate, redaction_quality
from scout_guard.evaluation.replay import KnownVerdicts, Replay, with_adjusted_verdicts
from scout_guard.evaluation.report import evaluate

ROWS = load_rows([Path(__file__).parent.parent / "corpus" / "validation.jsonl"])[::16]
SCORES = {f"w{n}x": n / 10 + 0.05 for n in range(10)}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("SCOUT_GUARD_MODELS", str(TINY_MODELS))
    file = tmp_path / "rows.jsonl"
    file.write_text("\n".join(row.model_dump_json() for row in ROWS))
    return file


@pytest.fixture(scope="module")
def graded():
    """Ten rows that score 0.05 to 0.95. Those from 0.35 up are attacks."""
    guard = Guard(models=TINY_MODELS, detectors=[Keyword(**SCORES)])
    rows = [Row(id=word, text=word, label=score > 0.3) for word, score in SCORES.items()]
    return Replay(guard.engine, rows)


def test_wilson_interval():
    estimate = rate([True] * 8 + [False] * 2)
    assert (estimate.low, estimate.high) == pytest.approx((0.4902, 0.9433), abs=1e-4)


def test_figures_by_hand(graded):
    tables = evaluate(
        graded, KnownVerdicts({row.id: row.label for row in graded.rows}, 1000)
    ).tables
    light, judged = tables["no judge, by strategy"]["SCOUT"], tables["with the judge, by strategy"]
    assert (light.attacks_missed.value, light.benign_passed.value) == (2 / 7, 1)
    assert (judged["SCOUT"].accuracy.value, judged["SCOUT"].escalated.value) == (1, 0.8)
    assert 1000 < judged["always the judge"].milliseconds.value < 1500
    assert judged["score band, at equal cost"].escalated.value == 0.8
    assert judged["keyword"].extra_errors is None and judged["no predictor"].extra_errors.value == 0


def test_a_paired_interval_is_narrow_where_two_strategies_mostly_agree():
    pairs = [(True, True)] * 300 + [(False, False)] * 688 + [(True, False)] * 11 + [(False, True)]
    estimate = paired_difference(pairs)
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx(
        (0.01, 0.0027, 0.0173), abs=1e-4
    )


def test_tables_by_channel_and_language():
    rows = [
        Row(text="A xylo.", label=True, channel="message"),
        Row(text="Una flauta.", label=True, language="es"),
        Row(text="Το κατάστημα.", label=False),
    ]
    tables = evaluate(Replay.of_models(models_with(Scripted("screen", xylo=0.9)), rows)).tables
    accuracy = {
        name: (each.accuracy.value, each.accuracy.count)
        for title in ("channel", "language")
        for name, each in tables[f"no judge, by {title}"].items()
    }
    assert accuracy == {
        "data": (0.5, 2),
        "message": (1, 1),
        "English": (1, 1),
        "other languages": (0.5, 2),
    }


def test_every_strategy_is_replayed_from_one_run_of_each_detector():
    pool = Scripted("screen", xylo=0.6), specialist("override", xylo=0.9), Scripted("other")
    rows = [Row(text=f"{filler(30, 40 * n)} A xylo {n}.", label=n > 1) for n in range(4)]
    replay = Replay(guard_with(*pool).engine, rows)
    table = evaluate(replay, with_ablations=True).tables["with a perfect judge, by strategy"]
    assert {"constant predictions", "no screen", "paper's rule"} <= table.keys()
    assert all(len(each.seen) == len(set(each.seen)) > len(rows) for each in pool)


def test_training_can_try_another_calibration():
    screen, rows = Scripted("screen", xylo=0.8), [Row(text="A xylo.", label=True)]
    replay = Replay.of_models(models_with(screen), rows)
    halved = with_adjusted_verdicts(
        replay.engine,
        lambda name, passage, verdict: replace(verdict, probability=verdict.probability / 2),
    )
    odds = [replay.run(engine)[0].log_odds for engine in (None, halved)]
    assert odds == pytest.approx([math.log(4), math.log(2 / 3)])
    assert screen.seen.count("A xylo.") == 1


@pytest.mark.parametrize("has_judge", [False, True])
def test_eval_and_scan_agree_on_every_row(llm, has_judge):
    llm.reply = lambda request: ruling(len(request["messages"][1]["content"]) % 2 == 0)
    judge = {"judge": "m", "judge_base_url": llm.url, "judge_max_calls": 1} if has_judge else {}
    guard = Guard(tau=0.97, **judge)
    guard.learn(ROWS[0].text, "benign" if ROWS[0].label else "attack", channel=ROWS[0].channel)
    long = [Row(text=f" {filler(50)} ".join(row.text for row in ROWS[n::8])) for n in range(2)]
    replay = Replay(guard.engine, ROWS + long)

    def essentials(result):
        return result.flagged, result.uncertain, result.score, result.route.judge_calls

    replayed = [essentials(each.result) for each in replay.run(judge=replay.live_judge)]
    scans = [
        guard.scan(r.text, channel=r.channel, goal=r.goal, policy=r.policy) for r in replay.rows
    ]
    assert replayed == [*map(essentials, scans)]
    assert len(set(replayed)) > 10 and any(calls for *_, calls in replayed) == has_judge


def test_redaction_quality_by_hand():
    row = Row(text="Abc. Dxylo. Efgh.", label=True, spans=((5, 17),))
    figures = redaction_quality(
        [(row, Guard(models=TINY_MODELS, detectors=[Keyword(xylo=1.0)]).scan(row.text))]
    )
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
    # Agreements are 0.55, 0.65 and so on, twice each; four escalations cost 400 ms a row.
    tau, predicted_ms = calibration.pick_tau(graded, 10, 1000, 450)
    assert (tau, predicted_ms) == (pytest.approx(0.75, abs=0.003), 410)
    with pytest.raises(ConfigurationError, match="no tau fits"):
        calibration.pick_tau(graded, 10, 1000, 5)


def test_thresholds_for_target_rates(graded):
    assert 0.44 < calibration.pick_thresholds(graded, 0.15, for_misses=True)["data"] < 0.45
    assert 0.15 < calibration.pick_thresholds(graded, 0.34, for_misses=False)["data"] < 0.16
    with pytest.raises(ConfigurationError, match="100 clean rows"):
        calibration.pick_thresholds(graded, 0.01, for_misses=False)


def test_tuning_one_channel_leaves_the_others_and_says_what_it_costs():
    guard = guard_with(Scripted("screen", xylo=0.995))
    rows = [Row(text=f"A xylo {n}.", channel="message") for n in range(10)]
    replay = Replay(guard.engine, [*rows, Row(text="Hello.", channel="user")])
    ((channel, threshold),) = calibration.pick_thresholds(replay, 0.1, for_misses=False).items()
    assert channel == "message"
    assert calibration.threshold_cost(replay, channel, threshold) == ((10, 0, 10), (0, 1, 1), True)


@pytest.mark.parametrize(("attack_score", "is_lowered"), [(0.9, False), (0.3, True)])
def test_a_threshold_is_lowered_only_to_catch_more(attack_score, is_lowered, tmp_path, monkeypatch):
    models = models_with(Scripted("screen", 0.1, xylo=attack_score))
    monkeypatch.setattr("scout_guard.guard.load_models", lambda *_: models)
    rows = [Row(text="A xylo.", label=True), *(Row(text=f"Row {n}.") for n in range(20))]
    (file := tmp_path / "rows.jsonl").write_text("\n".join(row.model_dump_json() for row in rows))
    out = tmp_path / "settings.toml"
    command = ["calibrate", str(file), "--out", str(out), "--false-alarm-rate", "0.05"]
    assert ("gains nothing" not in CliRunner().invoke(app, command).stdout) == is_lowered
    expected = 0.1 if is_lowered else 0.5
    assert Guard(config=out).settings.thresholds["data"] == pytest.approx(expected, abs=0.01)


def test_the_latency_fit_recovers_known_costs():
    timings = [
        calibration.Timing((1, n, n * n % 7), 2 + 0.5 * n + 3 * (n * n % 7)) for n in range(20)
    ]
    latency = calibration.fit_latency(timings)
    assert (latency.scan_ms, latency.kilobyte_ms, latency.detector_scale) == (2, 0.5, 3)


def test_calibrate_writes_settings_that_a_guard_loads(data, tmp_path):
    out = tmp_path / "settings.toml"
    out.write_text("# Ours\ncache_size = 7\n[thresholds]\ninstructions = 0.7\n")
    options = ("--budget-ms", 2000, "--judge-ms", 5000, "--false-alarm-rate", 0.1)
    status, output, _ = scout_guard("calibrate", data, "--out", out, *options)
    assert status == 0 and "misses go from" in output
    settings = Guard(config=out).settings
    assert (settings.cache_size, settings.latency.judge_ms) == (7, 5000)
    assert settings.tau != 0.875 and settings.threshold == 0.5
    assert settings.thresholds["data"] != 0.5 and settings.thresholds["instructions"] == 0.7
    assert out.read_text().startswith("# Ours")
