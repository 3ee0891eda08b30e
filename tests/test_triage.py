"""Cases worked out by hand."""

from dataclasses import replace

import pytest

from scout_guard.routing.triage import (
    Opinion,
    Outlook,
    Prediction,
    TriagePolicy,
    advise,
    decide,
    next_detectors,
)

PAPER = TriagePolicy()
OURS = TriagePolicy(hard_votes=False, screen="a", skip_below=0.05, costly=frozenset("c"))


def outlook(a=(0.9, 1), b=(0.6, 1), c=(0.5, 1), judge=1):
    light = {name: Prediction(*pair, 1) for name, pair in {"a": a, "b": b, "c": c}.items()}
    return Outlook(light, Prediction(1, judge, 1000))


@pytest.mark.parametrize(
    ("votes", "vote", "flagged", "doubt"),
    [
        ((1, 1, 1), 1.0, True, None),
        ((0, 0, 0), 0.0, False, None),
        ((1, 1, 0), 1.5 / 2, True, "low_agreement"),
        ((1, 0, 0), 0.9 / 2, False, "low_agreement"),
        ((0.51, 0.49, None), 0.9 / 2, False, "low_agreement"),
    ],
)
def test_the_papers_vote(votes, vote, flagged, doubt):
    decision = decide(outlook(), dict(zip("abc", votes, strict=True)), PAPER)
    assert decision == (pytest.approx(vote), pytest.approx(max(vote, 1 - vote)), flagged, doubt)


def test_agreement_equal_to_tau_stands():
    even = outlook(a=(0.875, 1), b=(0.125, 1))
    assert decide(even, {"a": 1, "b": 0}, PAPER).doubt is None
    assert decide(even, {"a": 1, "b": 0}, replace(PAPER, tau=0.876)).doubt == "low_agreement"


def test_a_tie_is_not_flagged():
    assert not decide(outlook(a=(0.6, 1)), {"a": 1, "b": 0}, PAPER).flagged


def test_a_judge_predicted_wrong_is_not_asked():
    assert decide(outlook(judge=0.49), {"a": 1, "b": 0}, PAPER).doubt is None


def test_only_detectors_predicted_right_run():
    assert next_detectors(outlook(b=(0.6, 0.49), c=(0.5, 0.5)), {}, PAPER) == ["a", "c"]


def test_with_none_predicted_right_the_judge_decides_or_else_all_run():
    hopeless = outlook((0.9, 0), (0.6, 0), (0.5, 0), judge=0)
    assert next_detectors(hopeless, {}, PAPER) == []
    assert decide(hopeless, {}, PAPER).doubt == "no_detector"
    assert next_detectors(hopeless, {}, replace(PAPER, has_judge=False)) == ["a", "b", "c"]


def test_probabilities_vote_and_abstentions_do_not():
    decision = decide(outlook(), {"a": 0.8, "b": None, "c": 0.1}, OURS)
    odds = (4**0.9 * (1 / 9) ** 0.5) ** (1 / 1.4)
    assert decision.vote == pytest.approx(odds / (1 + odds))


def test_a_detector_that_answers_zero_has_no_veto():
    even = outlook((0.9, 1), (0.9, 1), (0.9, 1))
    assert decide(even, {"a": 0.0, "b": 0.99, "c": 0.99}, OURS).flagged


def test_a_long_input_needs_more_evidence_but_filler_never_clears_a_catch():
    assert decide(outlook(), {"a": 0.6}, OURS, windows=1).flagged
    assert not decide(outlook(), {"a": 0.6}, OURS, windows=2).flagged
    assert decide(outlook(), {"a": 0.501}, OURS, windows=10**6).doubt == "low_agreement"
    assert decide(outlook(), {"a": 0.875}, OURS, windows=10**6).flagged
    assert decide(outlook(), {"a": 1}, PAPER, windows=10**6).vote == 1


def test_a_reliable_specialist_is_not_outvoted():
    rule, votes = replace(OURS, specialists=frozenset("b")), {"a": 0.0, "b": 1.0}
    assert decide(outlook(b=(0.6, 0.9)), votes, rule, windows=100).vote == 0.9
    assert not decide(outlook(b=(0.6, 0.7)), votes, rule).flagged


def test_a_costly_detector_too_weak_to_matter_is_skipped():
    assert next_detectors(outlook(), {"a": 0.4, "b": None}, replace(OURS, sharpness=16)) == []


def test_sharpness_mutes_a_weak_detector():
    decision = decide(outlook(), {"a": 1.0, "c": 0.0}, replace(OURS, sharpness=16))
    assert decision.vote == pytest.approx(0.999, abs=1e-5)
    assert decision.doubt is None


@pytest.mark.parametrize(
    ("votes", "expected"),
    [
        ({}, ["a", "b"]),
        ({"a": 0.01, "b": None}, []),
        ({"a": 0.05, "b": None}, ["c"]),
        ({"a": 0.01, "b": 1.0}, ["c"]),
        ({"a": 0.9, "b": None, "c": 0.9}, []),
    ],
)
def test_a_costly_detector_runs_only_where_it_could_matter(votes, expected):
    assert next_detectors(outlook(), votes, OURS) == expected


def test_advice_adds_checks_and_removes_none():
    advice = {"a": Opinion(False, 1), "b": Opinion(True, 1), "judge": Opinion(False, 1)}
    advised = advise(outlook(b=(0.6, 0)), advice, "judge", binding=False)
    assert next_detectors(advised, {}, OURS) == ["a", "b", "c"]
    assert advised.judge.correctness == 1


def test_binding_advice_alone_selects():
    advised = advise(outlook(), {"a": Opinion(False, 1)}, "judge", binding=True)
    assert next_detectors(advised, {}, PAPER) == ["b", "c"]
