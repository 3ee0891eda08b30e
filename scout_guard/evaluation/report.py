"""Puts the figures of an evaluation together."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

from scout_guard.evaluation import ablations
from scout_guard.evaluation.datasets import Row
from scout_guard.evaluation.metrics import Estimate, Metrics, mean_of, measure
from scout_guard.evaluation.recording import Recording
from scout_guard.evaluation.replay import Replayed, Strategy
from scout_guard.routing.router import Router

SCOUT = "SCOUT"
MEAN = "mean of sets with attacks"

_TAUS = (0.5, 0.6, 0.7, 0.8, 0.875, 0.92, 0.95, 0.975, 0.99)
_LENGTHS = (500, 2_000, 8_000)
_BISECTIONS = 14

Table = dict[str, Metrics]


@dataclass
class Evaluation:
    tables: dict[str, Table] = field(default_factory=dict)
    frontier: dict[str, dict[float, Metrics]] = field(default_factory=dict)
    """On the rows with a judge's verdict: each cascade at each tau."""
    figures: dict[str, Mapping[str, float | Estimate | None]] = field(default_factory=dict)


def evaluate(
    router: Router, recordings: Sequence[Recording], *, with_ablations: bool = False
) -> Evaluation:
    evaluation = Evaluation()
    light = Strategy(replace(router.rule, has_judge=False))
    pairs = _replay(light, recordings)
    by_set = _grouped(pairs, lambda row: row.dataset)
    evaluation.tables = {
        "no judge, by set": by_set | {MEAN: _mean_of_sets(by_set), "all rows": measure(pairs)},
        "no judge, by category": _grouped(pairs, lambda row: row.category),
        "no judge, by carrier": _grouped(pairs, lambda row: row.carrier),
        "no judge, by length": _grouped(pairs, _length_band),
        "no judge, by strategy": _compare(router, light, recordings, with_ablations),
    }
    if judged := [recording for recording in recordings if recording.judge_ms is not None]:
        _add_judged(evaluation, router, judged, with_ablations)
    if with_ablations:
        evaluation.figures["retrieval of the same category"] = ablations.same_type_hits(
            router.index
        )
    evaluation.tables = {title: table for title, table in evaluation.tables.items() if table}
    return evaluation


def _add_judged(
    evaluation: Evaluation, router: Router, recordings: Sequence[Recording], with_ablations: bool
) -> None:
    scout = Strategy(replace(router.rule, has_judge=True))
    table = _compare(router, scout, recordings, with_ablations)
    table["always the judge"] = _measure(ablations.always_judge(scout.rule), recordings)
    best = max(router.detectors, key=lambda name: _value(table[name].accuracy))
    rivals = {
        "no predictor": ablations.no_predictor(scout.rule),
        f"score band on {best}": ablations.single(best, scout.rule),
    }
    for name, strategy in rivals.items():
        table[f"{name}, at equal cost"] = _at_cost(
            strategy, recordings, _value(table[SCOUT].escalated)
        )
    evaluation.tables["with the judge, by set"] = _grouped(
        _replay(scout, recordings), lambda row: row.dataset
    )
    evaluation.tables["with the judge, by strategy"] = table
    evaluation.frontier = {
        name: {tau: _measure(_at_tau(strategy, tau), recordings) for tau in _TAUS}
        for name, strategy in ({SCOUT: scout} | rivals).items()
    }


def _compare(
    router: Router, scout: Strategy, recordings: Sequence[Recording], with_ablations: bool
) -> Table:
    alone = replace(scout.rule, has_judge=False, tau=0.0)
    strategies = {SCOUT: scout, "no predictor": ablations.no_predictor(scout.rule)}
    strategies |= {name: ablations.single(name, alone) for name in router.detectors}
    if with_ablations:
        strategies |= ablations.variants(router, scout.rule)
    return {name: _measure(strategy, recordings) for name, strategy in strategies.items()}


def _at_cost(strategy: Strategy, recordings: Sequence[Recording], escalated: float) -> Metrics:
    """At the lowest tau that escalates at least as much, which errs in the rival's favour."""
    low, high = 0.5, 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_enough = _value(_measure(_at_tau(strategy, middle), recordings).escalated) >= escalated
        low, high = (low, middle) if is_enough else (middle, high)
    return _measure(_at_tau(strategy, high), recordings)


def _at_tau(strategy: Strategy, tau: float) -> Strategy:
    return replace(strategy, rule=replace(strategy.rule, tau=tau))


def _replay(strategy: Strategy, recordings: Sequence[Recording]) -> list[tuple[Row, Replayed]]:
    return [(recording.row, strategy.replay(recording)) for recording in recordings]


def _measure(strategy: Strategy, recordings: Sequence[Recording]) -> Metrics:
    return measure(_replay(strategy, recordings))


def _grouped(pairs: Sequence[tuple[Row, Replayed]], key: Callable[[Row], str]) -> Table:
    groups = defaultdict(list)
    for pair in sorted(
        pairs, key=lambda pair: len(pair[0].text) if key is _length_band else key(pair[0])
    ):
        groups[key(pair[0])].append(pair)
    return {name: measure(group) for name, group in groups.items() if name}


def _mean_of_sets(by_set: Table) -> Metrics:
    sets = [metrics for metrics in by_set.values() if metrics.attacks_missed]
    return Metrics(
        *(mean_of(getattr(each, column.name) for each in sets) for column in fields(Metrics))
    )


def _length_band(row: Row) -> str:
    limit = next((limit for limit in _LENGTHS if len(row.text) <= limit), None)
    return f"up to {limit:,} characters" if limit else f"over {_LENGTHS[-1]:,} characters"


def _value(estimate: Estimate | None) -> float:
    return estimate.value if estimate else 0.0
