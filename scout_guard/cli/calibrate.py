"""`scout-guard calibrate`."""

from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scout_guard.cli import common
from scout_guard.errors import ConfigurationError
from scout_guard.guard import Guard

if TYPE_CHECKING:
    from scout_guard.evaluation.calibration import ThresholdCost


def calibrate(
    data: common.DataArgument,
    out: Annotated[Path, typer.Option(help="The TOML file to write or update.")] = Path(
        "scout-guard.toml"
    ),
    budget_ms: Annotated[
        float | None, typer.Option(min=0, help="Pick tau for this mean time an input.")
    ] = None,
    judge_ms: Annotated[
        float | None, typer.Option(min=0, help="The judge's latency. Default: measure it.")
    ] = None,
    miss_rate: Annotated[
        float | None, typer.Option(min=1e-6, max=1, help="Pick each channel's threshold for this.")
    ] = None,
    false_alarm_rate: Annotated[
        float | None,
        typer.Option(min=1e-6, max=1, help="Or for this. Unlabelled rows count as clean."),
    ] = None,
    detectors: common.DetectorsOption = None,
    store: common.StoreOption = None,
    config: common.ConfigOption = None,
) -> None:
    """Measure latency on this machine, and pick tau and the thresholds from your own traffic."""
    from scout_guard.evaluation import calibration
    from scout_guard.evaluation.datasets import load_rows
    from scout_guard.evaluation.replay import Replay, with_policy

    if miss_rate and false_alarm_rate:
        raise ConfigurationError(
            "one threshold can aim at a miss rate or a false-alarm rate, not both"
        )
    rows = load_rows(data, labelled=bool(miss_rate))
    options: dict[str, Any] = {"detectors": detectors, "store": store, "config": config}
    guard = Guard(**options)
    if judge_ms is None and guard.judge:
        judge_ms = calibration.time_judge(guard.judge, guard.store.anchors())
    if budget_ms is not None and judge_ms is None:
        raise ConfigurationError("--budget-ms needs a judge to time, or --judge-ms")

    light = Guard(
        **options,
        judge_model="",
        judge_base_url="",
        flag_requests=False,
        cache_size=0,
        latency=calibration.BARE_LATENCY,
    )
    timings = [calibration.Timing.of(light, row) for row in common.with_progress(rows, "Timing")]
    latency = calibration.fit_latency(timings).model_copy(update={"judge_ms": judge_ms})
    print(
        f"latency: predicted total is {calibration.latency_error(timings):+.1%} off on unseen rows"
    )
    settings: dict[str, Any] = {}
    target, replay = miss_rate or false_alarm_rate, Replay(light.engine, rows)
    if target or budget_ms is not None:
        replay.run(rows=iter(common.with_progress(rows, "Scanning")))
    if target:
        thresholds = calibration.pick_thresholds(replay, target, for_misses=bool(miss_rate))
        for channel in sorted({row.channel for row in rows}):
            if (threshold := thresholds.get(channel)) is None:
                print(f"threshold on {channel}: unchanged, as it has too few rows")
            elif (cost := calibration.threshold_cost(replay, channel, threshold)).gains_nothing:
                kept = thresholds[channel] = replay.engine.policy.threshold_on(channel)
                print(f"threshold on {channel}: stays {kept:g}, as moving it gains nothing")
            else:
                print(f"threshold on {channel}: {threshold:g}; {_describe(cost)}")
        settings["thresholds"] = thresholds
        replay.engine = with_policy(
            replay.engine, thresholds={**light.settings.thresholds, **thresholds}
        )
    if budget_ms is not None and judge_ms is not None:
        light_ms = fmean(timing.predict(latency) for timing in timings)
        settings["tau"], predicted_ms = calibration.pick_tau(replay, light_ms, judge_ms, budget_ms)
        print(f"tau: {settings['tau']:g}, for a predicted {predicted_ms:.1f} ms an input")
    calibration.write_settings(out, settings | {"latency": latency.model_dump(exclude_none=True)})
    print(f"Wrote {out}. Load it with Guard(config=...), --config or SCOUT_GUARD_CONFIG.")


def _describe(cost: "ThresholdCost") -> str:
    attacks = "attack anchors" if cost.is_on_anchors else "attacks"
    return "; ".join(
        f"{errors} go from {change.before} to {change.after} of {change.rows} {rows}"
        for errors, change, rows in (
            ("false alarms", cost.false_alarms, "clean rows"),
            ("misses", cost.misses, attacks),
        )
        if change.rows
    )
