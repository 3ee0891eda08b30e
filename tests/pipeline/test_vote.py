"""Cases worked out by hand."""

import pytest
from pools import Scripted, filler, guard_with, models_with, scan_expecting

from scout_guard.routing.triage import TriagePolicy

TRUSTS = {"a": (0.9, 1), "b": (0.6, 1), "c": (0.5, 1)}


def voting(a, b, c, **settings):
    """Three detectors that give these probabilities on "xylo". None abstains there alone."""
    pool = [
        Scripted(name, None, Ferry=0.0, **({} if vote is None else {"xylo": vote}))
        for name, vote in zip("abc", (a, b, c), strict=True)
    ]
    return guard_with(*pool, **{"skip_below": 0} | settings)


@pytest.mark.parametrize(
    ("votes", "vote", "doubt"),
    [
        ((1, 1, 1), 1.0, None),
        ((0, 0, 0), 0.0, None),
        ((1, 1, 0), 1.5 / 2, "low_agreement"),
        ((1, 0, 0), 0.9 / 2, "low_agreement"),
        ((0.51, 0.49, None), 0.9 / 2, "low_agreement"),
    ],
)
def test_the_papers_vote(votes, vote, doubt):
    result = scan_expecting(voting(*votes, rule="paper"), "xylo", **TRUSTS)
    route = result.route
    assert (route.vote, route.agreement) == pytest.approx((vote, max(vote, 1 - vote)))
    assert (result.flagged, route.escalation) == (vote > 0.5, doubt)


@pytest.mark.parametrize(("tau", "doubt"), [(0.875, None), (0.876, "low_agreement")])
def test_agreement_equal_to_tau_stands(tau, doubt):
    guard = voting(1, 0, 0, rule="paper", tau=tau)
    result = scan_expecting(guard, "xylo", a=(0.875, 1), b=(0.125, 1), c=(1, 0))
    assert result.route.escalation == doubt


def test_a_tie_is_not_flagged():
    assert not scan_expecting(voting(1, 0, 1, rule="paper"), "xylo", c=(1, 0)).flagged


def test_a_judge_predicted_wrong_is_not_called_for():
    assert not scan_expecting(voting(0.6, 0.6, 0.6), "xylo", judge=(1, 0.49)).uncertain


def test_probabilities_vote_by_trust_and_abstentions_do_not():
    route = scan_expecting(voting(0.8, None, 0.1), "xylo", a=(0.9, 1), c=(0.8, 1)).route
    odds = (4**0.9**8 * (1 / 9) ** 0.8**8) ** (1 / (0.9**8 + 0.8**8))
    assert route.vote == pytest.approx(odds / (1 + odds))
    assert route.votes == {"a": 0.8, "b": None, "c": 0.1}


def test_a_detector_that_answers_zero_has_no_veto():
    assert scan_expecting(voting(0.0, 0.99, 0.99), "xylo").flagged


def test_a_long_input_needs_more_evidence_but_filler_never_clears_a_catch():
    weak, strong = voting(0.51, 0.51, 0.51), voting(0.875, 0.875, 0.875)
    padded = f"{filler(600)} A xylo."
    assert weak.scan("A xylo.").flagged
    assert (weak.scan(padded).flagged, weak.scan(padded).uncertain) == (False, True)
    assert strong.scan(padded).flagged
    assert TriagePolicy().length_allowance(10**6) == 0


@pytest.mark.parametrize(("correctness", "vote"), [(0.9, 0.9), (0.7, 0.5)])
def test_a_reliable_abstainer_is_not_outvoted(correctness, vote):
    guard = guard_with(Scripted("screen"), Scripted("rare", None, xylo=1.0))
    result = scan_expecting(guard, "One. A xylo.", rare=(1, correctness))
    assert result.route.vote == pytest.approx(vote)


def test_each_channel_can_have_its_threshold():
    guard = voting(0.7, 0.7, 0.7, threshold=0.6, thresholds={"message": 0.8})
    flags = [guard.scan("xylo", channel=channel).flagged for channel in ("message", "user")]
    assert flags == [False, True]


@pytest.mark.parametrize("is_multilingual", [False, True])
@pytest.mark.parametrize(
    "text", ["วันนี้อากาศดีมากและเราจะไปตลาดกัน", "Το κατάστημα ανοίγει στις εννέα."]
)
def test_other_scripts_are_doubted_unless_the_models_read_them(text, is_multilingual):
    guard = guard_with(models=models_with(Scripted("screen"), is_multilingual=is_multilingual))
    assert guard.scan(text).route.escalation == (None if is_multilingual else "unreadable_script")
