"""The strategies that routing is compared with."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from scout_guard.detectors.judge import JUDGE
from scout_guard.errors import requires_extra
from scout_guard.evaluation.recording import Window
from scout_guard.evaluation.replay import Strategy
from scout_guard.fingerprints.atlas import NEIGHBOURS, Atlas
from scout_guard.routing.predictors import EmbeddedPredictor, outcome_of
from scout_guard.routing.router import Router
from scout_guard.routing.triage import Forecast, Outlook, Rule

_CERTAIN = Forecast(1.0, 1.0, 0.0)
_OMEGAS = (0.0, 0.3, 0.6, 1.0)


def single(name: str, rule: Rule) -> Strategy:
    """One detector. With a judge and a tau, this is a plain band on its score."""
    outlook = Outlook({name: _CERTAIN}, _CERTAIN)
    return Strategy(replace(rule, screen=None), lambda _: outlook, False)


def always_judge(rule: Rule) -> Strategy:
    outlook = Outlook({}, _CERTAIN)
    return Strategy(rule, lambda _: outlook, False)


def no_predictor(rule: Rule) -> Strategy:
    """Every detector runs on every window, and votes with its trust."""

    def outlook(window: Window) -> Outlook:
        light = {
            name: replace(each, correctness=1.0) for name, each in window.outlook.light.items()
        }
        return replace(window.outlook, light=light, judge=_CERTAIN)

    return Strategy(replace(rule, screen=None), outlook)


def variants(router: Router, rule: Rule) -> Iterator[tuple[str, Strategy]]:
    """The paper's ablations. Needs the `eval` extra."""
    atlas = router.atlas
    yield "uniform trust", Strategy(replace(rule, sharpness=0.0))
    for omega in _OMEGAS:
        yield f"omega {omega:g}", Strategy(rule, _forecast(atlas, omega, rule.hard_votes))
    yield "kNN predictor", Strategy(rule, _with_correctness(_nearest_vote(atlas, rule.hard_votes)))
    yield "MLP predictor", Strategy(rule, _with_correctness(_perceptrons(atlas, rule.hard_votes)))
    paper = Rule(rule.tau, has_judge=rule.has_judge)
    yield "paper's rule", Strategy(paper, _forecast(atlas, 0.6, hard_votes=True))


def same_type_hits(atlas: Atlas) -> dict[str, float]:
    """How often an anchor's nearest others share its category, beside what chance would give."""
    categories = np.array([anchor.category for anchor in atlas.anchors])
    similarity = atlas.vectors @ atlas.vectors.T
    np.fill_diagonal(similarity, -np.inf)
    same = categories[np.argsort(-similarity)[:, :NEIGHBOURS]] == categories[:, None]
    share = ((categories[:, None] == categories).sum(1) - 1) / (len(categories) - 1)
    is_attack = np.array([anchor.label for anchor in atlas.anchors])
    return {
        "in_top_10": float(same.any(1).mean()),
        "in_top_10_attacks": float(same.any(1)[is_attack].mean()),
        "in_top_10_by_chance": float((1 - (1 - share) ** NEIGHBOURS).mean()),
        "share_of_top_10": float(same.mean()),
        "share_by_chance": float(share.mean()),
    }


def _forecast(atlas: Atlas, omega: float, hard_votes: bool) -> Callable[[Window], Outlook]:
    predictor = EmbeddedPredictor(atlas, omega, hard_votes=hard_votes)

    def outlook(window: Window) -> Outlook:
        light = predictor.forecast(atlas.nearest(window.vector[None]), [window.tokens])[0]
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


def _not_wrong(atlas: Atlas, hard_votes: bool) -> dict[str, np.ndarray]:
    return {
        name: np.array(
            [
                right or not voted
                for right, voted in (
                    outcome_of(*pair, hard_votes)
                    for pair in zip(atlas.anchors, records, strict=True)
                )
            ]
        )
        for name, records in atlas.fingerprints.items()
    }


def _nearest_vote(atlas: Atlas, hard_votes: bool) -> Callable[[str, Window], float]:
    outcomes = _not_wrong(atlas, hard_votes)
    return lambda name, window: float(outcomes[name][atlas.nearest(window.vector[None])].mean())


def _perceptrons(atlas: Atlas, hard_votes: bool) -> Callable[[str, Window], float]:
    with requires_extra("eval"):
        from sklearn.neural_network import MLPRegressor
    models = {
        name: MLPRegressor(hidden_layer_sizes=(32,), alpha=0.1, max_iter=1000, random_state=0).fit(
            atlas.vectors, outcomes
        )
        for name, outcomes in _not_wrong(atlas, hard_votes).items()
    }
    return lambda name, window: float(models[name].predict(window.vector[None])[0])
