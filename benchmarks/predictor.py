"""Scores an LLM predictor beside the embedded one, on what the detectors really did.

    python benchmarks/predictor.py URL rows.jsonl [--rows 150]

The pool, the system prompt and the timeout come from the usual SCOUT_GUARD_* settings.
"""

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path
from random import Random

from scout_guard import Guard, Settings
from scout_guard.assembly import make_predictor
from scout_guard.evaluation.datasets import load_rows
from scout_guard.evaluation.metrics import Estimate, paired_difference, rate
from scout_guard.predictor_server.outcomes import Observation, observe
from scout_guard.predictor_server.reward import latency_reward
from scout_guard.routing.predictors import Opinion
from scout_guard.routing.triage import LIKELY_RIGHT
from scout_guard.runtime.endpoint import Failure

Forecasts = Sequence[tuple[Observation, Opinion]]

COLUMNS = ("", "Forecast right", "Errors foreseen", "Right, less the embedded", "Latency reward")


def embedded_opinion(guard: Guard, outcome: Observation) -> Opinion:
    router = guard.engine.router
    predictions = router.predict(router.retrieve([outcome.sample]))
    cell = 0, list(router.fingerprints).index(outcome.history.detector)
    is_right = bool(predictions.correctness[cell] >= LIKELY_RIGHT)
    return Opinion(is_right, predictions.latency_ms[cell])


def interval(estimate: Estimate | None) -> str:
    return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})" if estimate else ""


def hits(forecasts: Forecasts) -> list[bool]:
    return [said.is_right == truth.is_right for truth, said in forecasts]


def line(name: str, forecasts: Forecasts, embedded: Forecasts) -> list[str]:
    foreseen = [not said.is_right for truth, said in forecasts if not truth.is_right]
    rewards = [latency_reward(said.latency_ms, truth.latency_ms) for truth, said in forecasts]
    difference = paired_difference([*zip(hits(forecasts), hits(embedded), strict=True)])
    return [
        name,
        interval(rate(hits(forecasts))),
        f"{sum(foreseen)} of {len(foreseen)}",
        "" if forecasts is embedded else interval(difference),
        f"{statistics.fmean(rewards):.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url", help="the predictor's base URL")
    parser.add_argument("data", type=Path, nargs="+", help="labelled rows that it has not seen")
    parser.add_argument("--rows", type=int, default=150, help="how many to draw")
    arguments = parser.parse_args()

    rows, random = load_rows(arguments.data, labelled=True), Random(0)
    predictor = make_predictor(Settings.load(predictor=arguments.url))
    # Under the paper's rule, both predictors count an abstention as passing the text.
    guard = Guard(predictor="", rule="paper")
    # One detector a row, so that the outcomes are independent, as the intervals assume.
    outcomes = [
        random.choice(own)
        for row in random.sample(rows, min(arguments.rows, len(rows)))
        if (own := [*observe(guard, [row])])
    ]
    embedded = [(each, embedded_opinion(guard, each)) for each in outcomes]
    llm, failures = [], []
    for outcome, fallback in embedded:
        opinions = predictor.predict(outcome.sample, [outcome.history])
        if isinstance(opinions, Failure):  # As in a scan, the embedded predictor stands in.
            failures.append(opinions.cause)
            llm.append((outcome, fallback))
        else:
            llm.append((outcome, opinions[outcome.history.detector]))
    always = [(outcome, said._replace(is_right=True)) for outcome, said in embedded]

    print(f"{len(outcomes)} outcomes; {len(failures)} answers failed: {sorted(set(failures))}\n")
    predictors = {"LLM": llm, "Embedded": embedded, 'Always "yes"': always}
    lines = [line(name, forecasts, embedded) for name, forecasts in predictors.items()]
    for cells in (COLUMNS, ["---"] * len(COLUMNS), *lines):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
