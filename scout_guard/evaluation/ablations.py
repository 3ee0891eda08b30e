"""The engines that routing is compared with. Each differs from the given one as its name says."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np

from scout_guard.errors import requires_extra
from scout_guard.evaluation.replay import with_policy
from scout_guard.pipeline.engine import Engine
from scout_guard.routing.arrays import Floats
from scout_guard.routing.index import NEIGHBOURS, AnchorIndex, Neighbours
from scout_guard.routing.pool import Pool
from scout_guard.routing.predictors import EmbeddedPredictor, Predictions
from scout_guard.routing.triage import TriagePolicy

_OMEGAS = (0.0, 0.3, 0.6, 1.0)

Estimator = Callable[[Neighbours], Floats]
"""A value for each detector, or for each window and detector."""


def within(engine: Engine, names: Collection[str]) -> Engine:
    """With just these detectors in the pool."""
    members = [
        member if name in names else replace(member, channels=frozenset())
        for name, member in zip(engine.pool.names, engine.pool.members, strict=True)
    ]
    return replace(engine, pool=Pool(members))


def only(engine: Engine, names: Collection[str]) -> Engine:
    """Just these detectors, on every window. With a judge, that is a plain band on their score."""
    alone = replace(within(engine, names), router=replace(engine.router, llm=None))
    return with_policy(no_predictor(alone), skip_below=0.0)


def no_predictor(engine: Engine) -> Engine:
    """Every detector counts as likely to be right. Trust and the screen stay."""
    likely = _with_estimates(engine, correctness=lambda _: np.ones(1))
    return score_band(likely)


def score_band(engine: Engine) -> Engine:
    """Doubt comes from the vote alone, and not from its predicted error."""
    return with_policy(engine, error_weights=None)


def constant_predictions(engine: Engine) -> Engine:
    """Nothing is retrieved: each detector is as good everywhere as on all anchors."""
    accuracy = _untrained(engine).accuracy
    constant = _with_estimates(engine, trust=lambda _: accuracy, correctness=lambda _: accuracy)
    return score_band(constant)


def variants(engine: Engine) -> Iterator[tuple[str, Engine]]:
    """The paper's ablations, and ours. Needs the `eval` extra."""
    untrained = _untrained(engine)
    yield "constant predictions", constant_predictions(engine)
    yield "no screen", with_policy(engine, skip_below=0.0)
    yield "uniform trust", with_policy(engine, sharpness=0.0)
    for omega in _OMEGAS:
        yield f"omega {omega:g}", _with_estimates(engine, trust=_trust(engine, omega))
    for name, correctness in {
        "untrained predictor": lambda neighbours: untrained(neighbours).correctness,
        "kNN predictor": _trust(engine, omega=1.0),
        "MLP predictor": _perceptron(engine.router.index, untrained),
    }.items():
        yield name, _with_estimates(engine, correctness=correctness)
    ours = engine.policy
    paper = TriagePolicy(ours.tau, doubts_other_scripts=ours.doubts_other_scripts)
    router = replace(engine.router, predict=_untrained(engine, hard_votes=True))
    yield "paper's rule", replace(engine, router=router, policy=paper)


def same_type_hits(index: AnchorIndex) -> dict[str, float]:
    """How often an anchor's nearest others share its category, beside what chance would give."""
    _, categories, sizes = np.unique(
        [anchor.category for anchor in index.anchors], return_inverse=True, return_counts=True
    )
    same = categories[index.neighbours_of_anchors()] == categories[:, None]
    share = (sizes[categories] - 1) / (len(categories) - 1)
    return {
        "in_top_10": float(same.any(1).mean()),
        "in_top_10_attacks": float(same.any(1)[index.labels].mean()),
        "in_top_10_by_chance": float((1 - (1 - share) ** NEIGHBOURS).mean()),
        "share_of_top_10": float(same.mean()),
        "share_by_chance": float(share.mean()),
    }


def _with_estimates(engine: Engine, **estimators: Estimator) -> Engine:
    """With other values for some fields of `Predictions`."""

    def predict(neighbours: Neighbours) -> Predictions:
        predictions = engine.router.predict(neighbours)
        shape = predictions.trust.shape
        return predictions._replace(
            **{name: np.broadcast_to(each(neighbours), shape) for name, each in estimators.items()}
        )

    return replace(engine, router=replace(engine.router, predict=predict))


def _untrained(
    engine: Engine, omega: float | None = None, *, hard_votes: bool = False
) -> EmbeddedPredictor:
    return EmbeddedPredictor(
        engine.router.index.labels,
        [*engine.router.fingerprints.values()],
        engine.settings.omega if omega is None else omega,
        hard_votes=hard_votes or engine.policy.hard_votes,
    )


def _trust(engine: Engine, omega: float) -> Estimator:
    predictor = _untrained(engine, omega)
    return lambda neighbours: predictor(neighbours).trust


def _perceptron(index: AnchorIndex, predictor: EmbeddedPredictor) -> Estimator:
    with requires_extra("eval"):
        from sklearn.neural_network import MLPRegressor
    network = MLPRegressor(hidden_layer_sizes=(32,), alpha=0.1, max_iter=1000, random_state=0)
    network.fit(index.vectors, np.where(predictor.voted, predictor.was_right, predictor.accuracy))
    return lambda neighbours: np.clip(network.predict(neighbours.queries), 0, 1)
