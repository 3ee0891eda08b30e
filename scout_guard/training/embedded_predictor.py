"""Fits the embedded predictor to the detectors' outcomes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from scout_guard.evaluation.datasets import Row
from scout_guard.evaluation.replay import Replay, passage_of
from scout_guard.inputs import Span
from scout_guard.pipeline.cascade import detect
from scout_guard.pipeline.engine import Engine
from scout_guard.pipeline.vote import count_votes, error_features
from scout_guard.routing.arrays import Floats, Mask, Vectors, log_odds, logistic
from scout_guard.routing.fingerprints import Fingerprint
from scout_guard.routing.predictors import EmbeddedPredictor
from scout_guard.routing.weights import PredictorWeights

_UNTRAINED_CORRECTNESS = np.array([1.0, 0, 0, 0, 0, 0, 0, 0])
_UNTRAINED_ERROR = np.array([-1.0, 0, 0, 0, 0, 0])
"""Weights that give the untrained formulas. Fits are drawn towards them."""
_CORRECTNESS_SIGNS, _ERROR_SIGNS = "+++++++?", "---+-?"
"""The sign that each weight must have, so that better evidence never gives a worse prediction."""
_BOUNDS = {"+": (0, None), "-": (None, 0), "?": (None, None)}
_PULL = 2.0
_NOISE_LEVELS = (0.3, 1.0)
_BLIND_SHARE = 0.2


def fit_predictor(replay: Replay, engine: Engine | None = None) -> PredictorWeights:
    """Correctness is fitted on the anchors, and the vote's error on the replay's labelled rows.

    `engine` is a variant of the replay's own, with the calibration that will ship.
    """
    engine = engine or replay.engine
    router = engine.router
    correctness = _fit_correctness(engine).tolist()
    predictor = EmbeddedPredictor(
        router.index.labels,
        [*router.fingerprints.values()],
        engine.settings.omega,
        weights=correctness,
    )
    trained = replace(engine, router=replace(router, predict=predictor))
    error = _fit_error(trained, [row for row in replay.rows if row.label is not None])
    return PredictorWeights(correctness=correctness, error=error.tolist())


def _fit_correctness(engine: Engine) -> Floats:
    """Each anchor's outcome from the records of its nearest others.

    Noisy, partly blind and timid copies of the detectors take part, so that the weights also hold
    for a newcomer with those faults.
    """
    index, random = engine.router.index, np.random.default_rng(0)
    real = [engine.router.fingerprints[name] for name in engine.pool.names]
    worse = [_with_noise(each, level, random) for each in real for level in _NOISE_LEVELS]
    worse += [_with_blind_spot(each, index.vectors, random) for each in real]
    worse += [replace(each, probabilities=0.4 + each.probabilities / 5) for each in real]
    predictor = EmbeddedPredictor(index.labels, real + worse, engine.settings.omega)
    features = predictor.features(index.neighbours_of_anchors())[predictor.voted]
    return _regression(
        features, predictor.was_right[predictor.voted], _UNTRAINED_CORRECTNESS, _CORRECTNESS_SIGNS
    )


def _with_noise(fingerprint: Fingerprint, level: float, random: np.random.Generator) -> Fingerprint:
    """With that share of the votes replaced by chance."""
    own = fingerprint.probabilities
    is_replaced = (random.random(len(own)) < level) & ~np.isnan(own)
    return replace(fingerprint, probabilities=np.where(is_replaced, random.random(len(own)), own))


def _with_blind_spot(
    fingerprint: Fingerprint, vectors: Vectors, random: np.random.Generator
) -> Fingerprint:
    """With the opposite votes on the anchors around one that is drawn by chance."""
    own, similarities = fingerprint.probabilities, vectors @ random.choice(vectors)
    is_blind = similarities >= np.quantile(similarities, 1 - _BLIND_SHARE)
    return replace(fingerprint, probabilities=np.where(is_blind, 1 - own, own))


def _fit_error(engine: Engine, rows: Sequence[Row]) -> Floats:
    """For votes to pass and votes to flag. At the engine's tau, as many rows are then doubted as
    by their votes alone, so that tau keeps its cost."""
    windows = [
        (number, *window) for number, row in enumerate(rows) for window in _windows(engine, row)
    ]
    owners, features, votes, labels = map(np.array, zip(*windows, strict=True))
    sides = (votes > 0.5).astype(np.intp)

    def fit(side: int) -> Floats:
        own = (sides == side) & ~np.isnan(labels)
        return _regression(features[own], labels[own] != side, _UNTRAINED_ERROR, _ERROR_SIGNS)

    weights = np.array([fit(0), fit(1)])
    bar = float(log_odds(np.array(1 - engine.policy.tau)))
    plain, predicted = np.full((2, len(rows)), -np.inf)
    np.maximum.at(plain, owners, -abs(log_odds(votes)))
    np.maximum.at(predicted, owners, (features * weights[sides]).sum(1))
    if 0 < (doubted := int((plain > bar).sum())) < len(set(owners)):
        weights[:, -1] += bar - np.sort(predicted)[::-1][doubted - 1 : doubted + 1].mean()
    return weights.round(4)


def _windows(engine: Engine, row: Row) -> Iterator[tuple[Floats, float, float]]:
    """Each distinct window's features, vote and label. The label is NaN where it is unclear."""
    document = engine.read(subject := passage_of(row))
    spans = {text: document.view.locate(*span) for span, text in document.windows}
    for ballots in detect(engine, subject, document.distinct, {}):
        votes = count_votes(engine, ballots, len(spans))
        features = error_features(engine, ballots, votes)
        labels = (_label(row, spans[text], len(spans)) for text in ballots.batch.texts)
        yield from zip(features, votes.overall.tolist(), labels, strict=True)


def _label(row: Row, window: Span, windows: int) -> float:
    if not row.label or windows == 1:
        return float(bool(row.label))
    start, end = window
    shares = [
        (min(end, last) - max(start, first)) / max(1, min(end - start, last - first))
        for first, last in row.spans
    ]
    if shares and not 0 < max(shares) < 0.5:
        return float(max(shares) > 0)
    return np.nan


def _regression(features: Floats, targets: Mask, untrained: Floats, signs: str) -> Floats:
    def loss_and_slope(weights: Floats) -> tuple[float, Floats]:
        odds, distance = features @ weights, weights - untrained
        loss = (np.logaddexp(0, odds) - odds * targets).sum() + _PULL * distance @ distance / 2
        return float(loss), (logistic(odds) - targets) @ features + _PULL * distance

    bounds = [_BOUNDS[sign] for sign in signs]
    weights: Floats = minimize(loss_and_slope, untrained, jac=True, bounds=bounds).x
    return weights.round(4)
