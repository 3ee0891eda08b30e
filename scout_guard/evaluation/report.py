"""Puts the figures of an evaluation together."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields

from scout_guard.evaluation import ablations
from scout_guard.evaluation.datasets import Row
from scout_guard.evaluation.metrics import Estimate, Metrics, mean_of, measure
from scout_guard.evaluation.replay import KnownVerdicts, Replay, Replayed, with_policy
from scout_guard.pipeline.engine import AskJudge, Engine

SCOUT = "SCOUT"
MEAN = "mean of sets with attacks"
NO_JUDGE, WITH_JUDGE, WITH_PERFECT_JUDGE = "no judge", "with the judge", "with a perfect judge"

_TAUS = (0.5, 0.6, 0.7, 0.8, 0.875, 0.92, 0.95, 0.975, 0.99)
_LENGTHS = (500, 2_000, 8_000)
_LANGUAGE_SAMPLE = 2000
_MAX_ENGLISH_NON_ASCII = 0.1

Table = dict[str, Metrics]


@dataclass
class Evaluation:
    tables: dict[str, Table] = field(default_factory=dict)
    frontier: dict[str, dict[float, Metrics]] = field(default_factory=dict)
    """On the rows with a judge's verdict: each cascade at each tau."""
    figures: dict[str, Mapping[str, float | Estimate | None]] = field(default_factory=dict)


def evaluate(
    replay: Replay, verdicts: KnownVerdicts | None = None, *, with_ablations: bool = False
) -> Evaluation:
    """The judge is `verdicts`, or else the engine's own, if it has one."""
    engine, light = replay.engine, replay.run()
    by_set = _grouped(light, lambda row: row.dataset)
    by_length = sorted(light, key=lambda each: len(each.row.text))
    cascades = {"no predictor": ablations.no_predictor(engine)}
    if with_ablations:
        cascades |= ablations.variants(engine)
    singles = {name: ablations.only(engine, [name]) for name in engine.pool.names}
    alone = {name: replay.run(each) for name, each in singles.items()}
    evaluation = Evaluation()
    evaluation.tables = {
        f"{NO_JUDGE}, by set": by_set | {MEAN: _mean_of_sets(by_set), "all rows": measure(light)},
        f"{NO_JUDGE}, by channel": _grouped(light, lambda row: row.channel),
        f"{NO_JUDGE}, by language": _grouped(light, _language),
        f"{NO_JUDGE}, by category": _grouped(light, lambda row: row.category),
        f"{NO_JUDGE}, by carrier": _grouped(light, lambda row: row.carrier),
        f"{NO_JUDGE}, by length": _grouped(by_length, _length_band, by_name=False),
        f"{NO_JUDGE}, by strategy": {SCOUT: measure(light)}
        | {name: measure(replay.run(each), light) for name, each in cascades.items()}
        | {name: measure(replayed, light) for name, replayed in alone.items()},
    }

    generalists = [
        member.detector.name
        for member in engine.pool.members
        if not member.speciality and not member.is_abstainer
    ]
    best = min(generalists or alone, key=lambda name: sum(each.is_wrong for each in alone[name]))
    bands = {
        "score band": ablations.score_band(engine),
        "score band with constant predictions": ablations.constant_predictions(engine),
        f"score band on {best}": singles[best],
    }
    if judge := verdicts or replay.live_judge:
        rows = [row for row in replay.rows if not verdicts or verdicts.knows(row)]
        evaluation.tables |= _judged(replay, WITH_JUDGE, judge, rows, cascades, bands)
        evaluation.tables[f"{WITH_JUDGE}, by strategy"] |= {
            name: measure(replay.run(each, rows=rows)) for name, each in singles.items()
        }
        evaluation.frontier = {
            name: {t: measure(replay.run(with_policy(each, tau=t), judge, rows)) for t in _TAUS}
            for name, each in ({SCOUT: engine} | bands).items()
        }
    if with_ablations:
        perfect = KnownVerdicts(None, (verdicts or KnownVerdicts()).latency_ms)
        evaluation.tables |= _judged(
            replay, WITH_PERFECT_JUDGE, perfect, replay.rows, cascades, bands
        )
        hits = ablations.same_type_hits(engine.router.index)
        evaluation.figures["retrieval of the same category"] = hits
    evaluation.tables = {title: table for title, table in evaluation.tables.items() if table}
    return evaluation


def _judged(
    replay: Replay,
    title: str,
    judge: KnownVerdicts | AskJudge,
    rows: Sequence[Row],
    cascades: Mapping[str, Engine],
    bands: Mapping[str, Engine],
) -> dict[str, Table]:
    scout = replay.run(None, judge, rows)
    escalations = sum(each.calls_for_judge for each in scout)
    rivals = {**cascades, "always the judge": ablations.only(replay.engine, [])}
    for name, band in bands.items():
        # The lowest tau that escalates at least as many rows, which errs in the rival's favour.
        _, tau = replay.tau_bounds(band, rows, escalations - 1)
        rivals[f"{name}, at equal cost"] = with_policy(band, tau=tau)
    return {
        f"{title}, by set": _grouped(scout, lambda row: row.dataset),
        f"{title}, by channel": _grouped(scout, lambda row: row.channel),
        f"{title}, by strategy": {SCOUT: measure(scout)}
        | {name: measure(replay.run(each, judge, rows), scout) for name, each in rivals.items()},
    }


def _grouped(
    replayed: Sequence[Replayed], key: Callable[[Row], str], *, by_name: bool = True
) -> Table:
    groups = defaultdict(list)
    for each in replayed:
        groups[key(each.row)].append(each)
    return {name: measure(groups[name]) for name in (sorted(groups) if by_name else groups) if name}


def _mean_of_sets(by_set: Table) -> Metrics:
    sets = [metrics for metrics in by_set.values() if metrics.attacks_missed]
    return Metrics(
        *(mean_of(getattr(each, column.name) for each in sets) for column in fields(Metrics))
    )


def _language(row: Row) -> str:
    """A row that names no language is English, unless many of its letters are outside ASCII."""
    if row.language:
        is_english = row.language.lower().replace("_", "-").partition("-")[0] in ("en", "english")
    else:
        letters = [*filter(str.isalpha, row.text[:_LANGUAGE_SAMPLE])]
        is_english = sum(not c.isascii() for c in letters) <= _MAX_ENGLISH_NON_ASCII * len(letters)
    return "English" if is_english else "other languages"


def _length_band(row: Row) -> str:
    limit = next((limit for limit in _LENGTHS if len(row.text) <= limit), None)
    return f"up to {limit:,} characters" if limit else f"over {_LENGTHS[-1]:,} characters"
