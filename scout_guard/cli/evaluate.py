"""`scout-guard eval`."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from scout_guard.cli import common
from scout_guard.errors import ConfigurationError
from scout_guard.guard import Guard
from scout_guard.routing.predictors import PAPER_JUDGE_MS


def evaluate(
    data: common.DataArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the tau frontier to this file.")] = None,
    verdicts: Annotated[
        Path | None, typer.Option(help="A judge's recorded verdicts: JSON from row id to 0 or 1.")
    ] = None,
    judge_ms: Annotated[
        float, typer.Option(min=0, help="The recorded judge's latency.")
    ] = PAPER_JUDGE_MS,
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Add the ablations, and a perfect judge.")
    ] = False,
    redaction: Annotated[
        bool, typer.Option("--redaction", help="Also scan rows with spans, and score the cuts.")
    ] = False,
    tau: common.TauOption = None,
    detectors: common.DetectorsOption = None,
    store: common.StoreOption = None,
    predictor: common.PredictorOption = None,
    config: common.ConfigOption = None,
) -> None:
    """Measure the guard on labelled texts, or on recorded agent runs.

    A judge that is set is asked about all the texts.
    """
    from scout_guard.cli.tables import render, render_runs
    from scout_guard.evaluation import metrics, plots, report, runs
    from scout_guard.evaluation.datasets import load_rows, load_verdicts
    from scout_guard.evaluation.replay import KnownVerdicts, Replay

    make_guard = partial(
        Guard, tau=tau, detectors=detectors, store=store, predictor=predictor, config=config
    )
    if runs.holds_runs(data):
        if plot or verdicts or ablations or redaction:
            raise ConfigurationError("--plot, --verdicts, --ablations and --redaction need texts")
        recordings = common.with_progress(runs.load_runs(data), "Replaying")
        figures = runs.evaluate_runs(make_guard(cache_size=runs.CACHE_SIZE), recordings)
        print(json.dumps(asdict(figures)) if as_json else "\n".join(render_runs(figures)))
        return
    rows = load_rows(data, labelled=True)
    recorded = load_verdicts(verdicts) if verdicts else {}
    if verdicts and not any(row.id in recorded for row in rows):
        raise ConfigurationError(f"{verdicts} has no verdict for any row's id")
    guard = make_guard()
    replay = Replay(guard.engine, rows)
    replay.run(rows=iter(common.with_progress(rows, "Scanning")))
    judge = KnownVerdicts(recorded, judge_ms) if verdicts else None
    evaluation = report.evaluate(replay, judge, with_ablations=ablations)
    if redaction:
        located = common.with_progress(
            [row for row in rows if row.label and row.spans], "Redacting"
        )
        evaluation.figures["redaction"] = metrics.redaction_quality(
            (row, guard.scan(row.text, channel=row.channel, goal=row.goal, policy=row.policy))
            for row in located
        )
    print(json.dumps(asdict(evaluation)) if as_json else "\n".join(render(evaluation)))
    if verdicts:
        common.complain(f"figures with the judge replay recorded verdicts at {judge_ms:g} ms each")
    if plot:
        plots.plot_frontier(evaluation, guard.engine.pool.names, plot)
