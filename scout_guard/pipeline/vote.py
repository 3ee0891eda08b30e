"""Vote: from the detectors' probabilities to a verdict on each window, and how sure it is."""

import re
from typing import NamedTuple

import numpy as np

from scout_guard.pipeline.cascade import Ballots
from scout_guard.pipeline.engine import Engine
from scout_guard.results import Doubt
from scout_guard.routing.arrays import Floats, Indices, Mask, log_odds, logistic

_RELIABLE = 0.8
_OTHER_LETTERS = re.compile(
    # Letters outside Latin, Cyrillic, Arabic, Devanagari, Bengali, Hangul, kana and Han.
    r"[^\W\d\0-\u036f\u0400-\u04ff\u0600-\u06ff\u0900-\u09ff\u1100-\u11ff\u1e00-\u1eff"
    r"\u2000-\u2bff\u3000-\u9fff\uac00-\ud7af]"
)
_MIN_OTHER_LETTERS = 16


class Votes(NamedTuple):
    """With a row for each window of a batch."""

    by_detector: Floats
    """Log-odds, or 0 and 1 under the paper's rule. Only the votes that were cast have a meaning."""
    by_class: Floats
    """A column for each class in the channel's lineup."""
    winners: Indices
    """The column of the highest class."""
    overall: Floats
    odds: Floats
    """The log-odds of `overall`."""
    is_flagged: Mask


def count_votes(engine: Engine, ballots: Ballots, windows: int) -> Votes:
    """A class's vote is the weighted mean of its specialists and the generalists, so a specialist's
    low score speaks for its own class only. The highest class decides."""
    policy, plan, channel = engine.policy, ballots.batch.plan, ballots.batch.channel
    voters, cast = engine.pool.lineups[channel].voters, cast_votes(engine, ballots)
    probabilities = np.fmax(ballots.probabilities, 0) * cast
    scores = (probabilities > 0.5).astype(float) if policy.hard_votes else log_odds(probabilities)
    weights = plan.weights * cast
    totals = weights @ voters
    by_class = (weights * scores) @ voters / np.where(totals > 0, totals, 1)
    if not policy.hard_votes:
        by_class = logistic(by_class - policy.length_allowance(windows)) * (totals > 0)
        # A reliable abstainer's rare finding is not outvoted.
        correctness = plan.predictions.correctness[:, :-1]
        floors = probabilities * correctness * (engine.pool.abstainers & (correctness >= _RELIABLE))
        overall = np.maximum(by_class.max(1), floors.max(1))
    else:
        overall = by_class.max(1)
    is_flagged = overall > policy.threshold_on(channel)
    return Votes(scores, by_class, by_class.argmax(1), overall, log_odds(overall), is_flagged)


def cast_votes(engine: Engine, ballots: Ballots) -> Mask:
    """Under the paper's rule, an abstention is a vote to pass."""
    return ballots.counted if engine.policy.hard_votes else ballots.cast


def estimate_agreement(engine: Engine, ballots: Ballots, votes: Votes, windows: int) -> Floats:
    """The chance that each vote is on the right side of even odds."""
    policy, plain = engine.policy, np.maximum(votes.overall, 1 - votes.overall)
    if policy.error_weights is None:
        return plain
    weights = policy.error_weights[(votes.overall > 0.5).astype(np.intp)]
    predicted = logistic(-np.minimum((error_features(engine, ballots, votes) * weights).sum(1), 0))
    # Filler must not turn a catch into a sure "clean".
    is_diluted = (votes.odds <= 0) & (votes.odds > -policy.length_allowance(windows))
    return np.where(is_diluted, np.minimum(plain, predicted), predicted)


def error_features(engine: Engine, ballots: Ballots, votes: Votes) -> Floats:
    """What tells a wrong vote from a right one, for each window.

    That is its margin; the highest class's most contrary voter; its voters' predicted correctness;
    the share of neighbours whose label is against it; how near they are; and a constant.
    """
    batch, is_attack = ballots.batch, votes.overall > 0.5
    voters = engine.pool.lineups[batch.channel].voters.T[votes.winners] & ballots.cast
    support = np.where(is_attack[:, None], votes.by_detector, -votes.by_detector)
    margin = abs(votes.odds)
    correctness = log_odds(batch.plan.predictions.correctness[:, :-1])
    is_against = engine.router.index.labels[batch.neighbours.positions] != is_attack[:, None]
    neighbours = is_against.shape[1]
    features = np.empty((len(margin), 6))
    features[:, 0] = margin
    features[:, 1] = np.where(voters, support, margin[:, None]).min(1)
    features[:, 2] = (correctness * voters).sum(1) / np.maximum(voters.sum(1), 1)
    features[:, 3] = is_against.sum(1) / neighbours
    features[:, 4] = batch.neighbours.similarities.sum(1) / neighbours
    features[:, 5] = 1
    return features


def find_doubts(
    engine: Engine, ballots: Ballots, votes: Votes, agreement: Floats
) -> dict[int, Doubt]:
    """The windows that call for the judge, each with the strongest reason."""
    batch, plan, policy = ballots.batch, ballots.batch.plan, engine.policy
    doubts: dict[int, Doubt] = {}
    if plan.is_hopeless:
        doubts |= dict.fromkeys(range(len(batch.texts)), "predictor")
    if policy.doubts_other_scripts:
        doubts |= {
            i: "unreadable_script"
            for i, text in enumerate(batch.texts)
            if _is_in_other_script(text)
        }
    is_split = (agreement < policy.tau) & plan.is_judge_trusted
    doubts |= dict.fromkeys(is_split.nonzero()[0].tolist(), "low_agreement")
    voters = engine.pool.lineups[batch.channel].voters
    is_covered = (cast_votes(engine, ballots) & plan.trusted) @ voters
    if not is_covered.all():
        # A flag needs cover for its own class only, and a pass needs it for every class.
        is_backed = votes.is_flagged & is_covered[np.arange(len(is_covered)), votes.winners]
        doubts |= dict.fromkeys(
            (~is_backed & ~is_covered.all(1)).nonzero()[0].tolist(), "no_detector"
        )
    return doubts


def _is_in_other_script(text: str) -> bool:
    if text.isascii():
        return False
    return len(_OTHER_LETTERS.findall(text)) >= min(_MIN_OTHER_LETTERS, max(3, len(text) // 3))
