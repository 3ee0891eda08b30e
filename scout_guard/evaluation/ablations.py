"""The strategies that routing is compared with."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from scout_guard.detectors.judge import JUDGE
from scout_guard.errors import requires_extra
from scout_guard.evaluation.recording import Window
from scout_guard.evaluation.replay import Strategy
from scout_guard.routing.index import NEIGHBOURS, AnchorIndex
from scout_guard.routing.predictors import EmbeddedPredictor, outcome_of
from scout_guard.routing.router import Router
from scout_guard.routing.triage import Outlook, Prediction, TriagePolicy

_CERTAIN = Prediction(1.0, 1.0, 0.0)
_OMEGAS = (0.0, 0.3, 0.6, 1.0)


def single(name: str, rule: TriagePolicy) -> Strategy:
    """One detector. With a judge and a tau, this is a plain band on its score."""
    outlook = Outlook({name: _CERTAIN}, _CERTAIN)
    return Strategy(replace(rule, screen=None), lambda _: outlook, False)


def always_judge(rule: TriagePolicy) -> Strategy:
    outlook = Outlook({}, _CERTAIN)
    return Strategy(rule, lambda _: outlook, False)


def no_predictor(rule: TriagePolicy) -> Strategy:
    """Every detector runs on every window, and votes with its trust."""

    def outlook(window: Window) -> Outlook:
        light = {
            name: replace(each, correctness=1.0) for name, each in window.outlook.light.items()
        }
        return replace(window.outlook, light=light, judge=_CERTAIN)

    return Strategy(replace(rule, screen=None), outlook)


def variants(router: Router, rule: TriagePolicy) -> Iterator[tuple[str, Strategy]]:
    """The paper's ablations. Needs the `eval` extra."""
    index = router.index
    yield "uniform trust", Strategy(replace(rule, sharpness=0.0))
    for omega in _OMEGAS:
        yield f"omega {omega:g}", Strategy(rule, _forecast(index, omega, rule.hard_votes))
    yield "kNN predictor", Strategy(rule, _with_correctness(_nearest_vote(index, rule.hard_votes)))
    yield "MLP predictor", Strategy(rule, _with_correctness(_perceptrons(index, rule.hard_votes)))
    paper = TriagePolicy(rule.tau, has_judge=rule.has_judge)
    yield "paper's rule", Strategy(paper, _forecast(index, 0.6, hard_votes=True))


def same_type_hits(index: AnchorIndex) -> dict[str, float]:
    """How often an anchor's nearest others share its category, beside what chance would give."""
    categories = np.array([anchor.category for anchor in index.anchors])
    similarity = index.vectors @ index.vectors.T
    np.fill_diagonal(similarity, -np.inf)
    same = categories[np.argsort(-similarity)[:, :NEIGHBOURS]] == categories[:, None]
    share = ((categories[:, None] == categories).sum(1) - 1) / (len(categories) - 1)
    is_attack = np.array([anchor.label for anchor in index.anchors])
    return {
        "in_top_10": float(same.any(1).mean()),
        "in_top_10_attacks": float(same.any(1)[is_attack].mean()),
        "in_top_10_by_chance": float((1 - (1 - share) ** NEIGHBOURS).mean()),
        "share_of_top_10": float(same.mean()),
        "share_by_chance": float(share.mean()),
    }


def _forecast(index: AnchorIndex, omega: float, hard_votes: bool) -> Callable[[Window], Outlook]:
    predictor = EmbeddedPredictor(index, omega, hard_votes=hard_votes)

    def outlook(window: Window) -> Outlook:
        light = predictor.forecast(index.nearest(window.vector[None]), [window.tokens])[0]
        return replace(window.outlook, judge=light.pop(JUDGE), light=light)

    return outlook


def _with_correctness(predict: Callable[[str, Window], float]) -> Callable[[Window], Outlook]:
    def outlook(window: Window) -> Outlook:
        light = {
            name: replace(each, correctness=predict(name, window))
            for name, each in window.outlook.light.items()
        }
        return replace(window.outlook, light=light)

    return outlook


def _not_wrong(index: AnchorIndex, hard_votes: bool) -> dict[str, np.ndarray]:
    return {
        name: np.array(
            [
                right or not voted
                for right, voted in (
                    outcome_of(*pair, hard_votes)
                    for pair in zip(index.anchors, records, strict=True)
                )
            ]
        )
        for name, records in index.fingerprints.items()
    }


def _nearest_vote(index: AnchorIndex, hard_votes: bool) -> Callable[[str, Window], float]:
    outcomes = _not_wrong(index, hard_votes)
    return lambda name, window: float(outcomes[name][index.nearest(window.vector[None])].mean())


def _perceptrons(index: AnchorIndex, hard_votes: bool) -> Callable[[str, Window], float]:
    with requires_extra("eval"):
        from sklearn.neural_network import MLPRegressor
    models = {
        name: MLPRegressor(hidden_layer_sizes=(32,), alpha=0.1, max_iter=1000, random_state=0).fit(
            index.vectors, outcomes
        )
        for name, outcomes in _not_wrong(index, hard_votes).items()
    }
    return lambda name, window: float(models[name].predict(window.vector[None])[0])
