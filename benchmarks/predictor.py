"""Scans labelled rows through an LLM predictor, and scores it beside the embedded predictor.

python benchmarks/predictor.py URL corpus/validation.jsonl [--rows 25]

The pool, the system prompt and the timeout come from the usual SCOUT_GUARD_* settings.
"""

import argparse
import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from scout_guard import Guard, Passage, ScanResult, Settings
from scout_guard.assembly import make_predictor
from scout_guard.evaluation.datasets import Row, load_rows
from scout_guard.evaluation.metrics import rate
from scout_guard.predictor_server.outcomes import Observation, observe
from scout_guard.predictor_server.reward import latency_reward
from scout_guard.routing.llm_predictor import Answer, LLMPredictor, opinions_from
from scout_guard.routing.predictors import History, Opinion
from scout_guard.routing.triage import LIKELY_RIGHT
from scout_guard.runtime.endpoint import Failure


class Tap:
    """A predictor that keeps the answers behind its latest opinions."""

    def __init__(self, predictor: LLMPredictor) -> None:
        self.name, self._predictor = predictor.name, predictor
        self.answers: Mapping[str, Answer | Failure] = {}

    def predict(
        self, sample: Passage, histories: Sequence[History]
    ) -> Mapping[str, Opinion] | Failure:
        self.answers = self._predictor.ask(sample, histories)
        return opinions_from(self.answers)


@dataclass(frozen=True)
class Pair:
    outcome: Observation
    llm: Answer | Failure
    embedded: Opinion


def embedded_opinion(guard: Guard, outcome: Observation) -> Opinion:
    router = guard.engine.router
    predictions = router.predict(router.retrieve([outcome.sample]))
    cell = 0, list(router.fingerprints).index(outcome.history.detector)
    return Opinion(predictions.correctness[cell] >= LIKELY_RIGHT, predictions.latency_ms[cell])


def share(hits: Iterable[bool]) -> str:
    if not (estimate := rate(hits)):
        return "none"
    count = round(estimate.value * estimate.count)
    return (
        f"{count}/{estimate.count} = {estimate.value:.2f} ({estimate.low:.2f}-{estimate.high:.2f})"
    )


def scores(predictions: Sequence[tuple[Observation, Opinion | Answer]]) -> dict[str, str]:
    latency = [latency_reward(said.latency_ms, truth.latency_ms) for truth, said in predictions]
    return {
        "accuracy": share(said.is_right == truth.is_right for truth, said in predictions),
        "errors foreseen": share(
            not said.is_right for truth, said in predictions if not truth.is_right
        ),
        "latency reward": f"{statistics.fmean(latency):.2f}" if latency else "none",
    }


def report(pairs: Sequence[Pair], scans: Sequence[tuple[Row, ScanResult, ScanResult]]) -> object:
    parsed = [(pair, pair.llm) for pair in pairs if isinstance(pair.llm, Answer)]
    return {
        "parsed": share(isinstance(pair.llm, Answer) for pair in pairs),
        "failures": sorted({pair.llm.cause for pair in pairs if isinstance(pair.llm, Failure)}),
        "on the parsed pairs": {
            "llm": scores([(pair.outcome, answer) for pair, answer in parsed]),
            "embedded": scores([(pair.outcome, pair.embedded) for pair, _ in parsed]),
            "always yes": share(pair.outcome.is_right for pair, _ in parsed),
        },
        "scans that followed the llm": share(llm.route.predictor == "llm" for _, llm, _ in scans),
        "verdicts right": {
            "llm": share(llm.flagged == row.label for row, llm, _ in scans),
            "embedded": share(embedded.flagged == row.label for row, _, embedded in scans),
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="the predictor's base URL")
    parser.add_argument(
        "data", type=Path, nargs="+", help="labelled rows that it was not trained on"
    )
    parser.add_argument("--rows", type=int, default=25, help="how many to draw")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    rows = load_rows(arguments.data, labelled=True)
    predictor = make_predictor(Settings.load(predictor=arguments.url))
    assert isinstance(predictor, LLMPredictor)
    tap = Tap(predictor)
    advised, plain = Guard(predictor=tap, cache_size=0), Guard(predictor="")
    # Under the paper's rule, both predictors count an abstention as passing the text.
    paper = Guard(predictor="", rule="paper")

    pairs, scans = [], []
    for row in Random(arguments.seed).sample(rows, min(arguments.rows, len(rows))):
        if outcomes := list(observe(paper, [row])):
            with_llm, without = (
                guard.scan(row.text, channel=row.channel, goal=row.goal, policy=row.policy)
                for guard in (advised, plain)
            )
            scans.append((row, with_llm, without))
            pairs += (
                Pair(each, tap.answers[each.history.detector], embedded_opinion(paper, each))
                for each in outcomes
            )
    print(json.dumps(report(pairs, scans), indent=2))


if __name__ == "__main__":
    main()
