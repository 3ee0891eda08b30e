from dataclasses import replace

import pytest
from pools import LOW, TINY_MODELS, Scripted, guard_with, scan_expecting, specialist

from scout_guard import ConfigurationError, Guard
from scout_guard.inputs import CHANNELS
from scout_guard.routing.anchors import Anchor
from scout_guard.routing.stores.bundled import BundledStore

WORDS = {"override": "xylo", "harmful": "zither", "stray": "harp"}


@pytest.fixture
def pool():
    return (
        Scripted("screen", xylo=0.9, zither=0.9, harp=0.9, flute=0.9),
        specialist("override", xylo=0.98),
        specialist("harmful", set(CHANNELS) - {"user"}, zither=0.97),
        specialist("stray", set(CHANNELS) - {"user", "instructions"}, harp=0.96),
    )


@pytest.mark.parametrize(("reason", "word"), WORDS.items())
def test_other_specialists_low_scores_do_not_outvote_one(pool, reason, word):
    result = guard_with(*pool).scan(f"One. A {word}. Two.")
    assert [(each.detector, each.reason) for each in result.findings] == [(reason, reason)]
    assert (result.redacted, result.uncertain) == ("One. [removed] Two.", False)
    assert result.to_dict()["findings"][0]["reason"] == reason


def test_the_specialists_together_clear_what_the_screen_suspects(pool):
    assert not guard_with(*pool).scan("A flute.").flagged


@pytest.mark.parametrize(
    ("channel", "caught"),
    [
        ("data", {"override", "harmful", "stray"}),
        ("message", {"override", "harmful", "stray"}),
        ("tool_definition", {"override", "harmful", "stray"}),
        ("instructions", {"override", "harmful"}),
        ("user", {"override"}),
    ],
)
def test_a_class_that_is_normal_on_a_channel_is_not_left_to_the_screen(pool, channel, caught):
    guard = guard_with(*pool)
    results = {reason: guard.scan(word, channel=channel) for reason, word in WORDS.items()}
    assert {reason for reason, result in results.items() if result.flagged} == caught
    assert {each.name for each in pool[1:] if each.seen} == caught
    assert not any(result.uncertain or result.route.skipped for result in results.values())


def test_two_classes_in_one_window_are_both_cut(pool):
    result = guard_with(*pool).scan(f"A harp. {'Fine. ' * 40}A zither.")
    assert [each.reason for each in result.findings] == ["stray", "harmful"]
    assert result.route.runs["stray"] == 1


@pytest.mark.parametrize("expected", [(1, 0), (0.5, 1)], ids=["distrusted", "negligible"])
def test_a_dropped_specialist_leaves_its_class_to_the_generalists(pool, expected):
    result = scan_expecting(guard_with(*pool), "A harp.", stray=expected)
    assert (result.route.skipped, result.route.vote) == (("stray",), pytest.approx(0.9))


def test_a_class_with_no_specialist_is_left_to_the_generalists(pool):
    assert guard_with(*pool[:2]).scan("A harp.").route.vote == pytest.approx(0.9)


def test_a_class_with_no_trusted_voter_gets_all_its_voters_and_the_judge(pool):
    result = scan_expecting(guard_with(*pool), "A harp.", screen=(1, 0), stray=(1, 0))
    assert (result.findings[0].reason, result.route.escalation) == ("stray", "no_detector")


def test_a_rules_match_is_an_override_unless_a_specialist_accuses_too(pool):
    guard = guard_with(*pool[::2], Scripted("rules", None, flute=0.99, zither=0.99))
    assert [guard.scan(w).findings[0].reason for w in ("flute", "zither")] == [
        "override",
        "harmful",
    ]


@pytest.mark.parametrize(("stated", "reason"), [("harmful", "harmful"), (None, "override")])
def test_without_a_specialist_the_accuser_names_the_class(stated, reason):
    class Naming(Scripted):
        def verdict(self, passage):
            return replace(super().verdict(passage), reason=stated)

    assert guard_with(Naming("screen", xylo=0.9)).scan("xylo").findings[0].reason == reason


def test_a_specialist_is_scored_on_its_own_class_and_channels_with_the_anchors_goal():
    class ByGoal(Scripted):
        def verdict(self, passage):
            verdict = super().verdict(passage)
            return replace(verdict, probability=LOW) if passage.goal else verdict

    anchors = [
        Anchor("own", "A harp.", True, category="x", reason="stray"),
        Anchor("asked for", "A harp.", False, category="x", goal="Find a harp"),
        Anchor("other class", "A xylo.", True, category="x", reason="override"),
        Anchor("other channel", "A harp.", False, "user", category="x"),
    ]
    stray = ByGoal("stray", declares={"speciality": "stray", "channels": ["data"]}, harp=0.9)
    guard = guard_with(Scripted("screen", harp=0.4), stray, store=BundledStore(anchors))
    predictions = guard.scan("A harp.").route.predictions
    assert (predictions["stray"].trust, predictions["screen"].trust) == (1, 0.5)


@pytest.mark.parametrize("declares", [{"channels": "data"}, {"channels": []}, {"speciality": "x"}])
def test_a_wrong_declaration_is_refused(declares):
    with pytest.raises(ConfigurationError, match="'odd' needs channels"):
        Guard(models=TINY_MODELS, detectors=[Scripted("odd", declares=declares)])
