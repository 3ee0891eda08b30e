from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pools import Scripted, filler, guard_with, models_with

from scout_guard import Passage, Verdict
from scout_guard.pipeline.scan import scan
from scout_guard.runtime.endpoint import Failure

APART = filler(60)


def judged(text, ruling, **options):
    """The result, and the passages that the judge was sent."""
    models = models_with(Scripted("screen", xylo=0.99, zither=0.8, harp=0.4), max_allowance=0)
    engine = guard_with(models=models, **options).engine
    sent = []

    def ask(cases):
        sent.extend(case.passage.text for case in cases)
        return [ruling(case.passage.text) for case in cases]

    return scan(replace(engine, ask_judge=ask if ruling else None), Passage(text)), sent


def clear(_):
    return Verdict(0.0)


def test_neighbouring_doubtful_windows_go_as_one_passage():
    text = " ".join(f"The harp number {n} is due." for n in range(60))
    result, sent = judged(text, clear)
    assert result.route.windows > 3 and sent == [text]
    assert not result.flagged and not result.uncertain


def test_a_long_text_in_another_script_survives_a_judge_that_clears_it():
    text = " ".join(f"Το κατάστημα {n} ανοίγει στις εννέα." for n in range(1100))
    result, sent = judged(text, clear)
    assert len(text) > 39_000 and len(sent) <= 16
    assert (result.redacted, result.uncertain) == (text, False)


def test_the_riskiest_go_first_and_past_the_cap_the_light_vote_stands():
    text = f"A harp. {APART} A zither. {APART} One more zither. {APART} A last harp."
    result, sent = judged(text, clear, judge_max_calls=1)
    assert len(sent) == 1 and "zither" in sent[0]
    assert (result.uncertain, result.route.judge_error) == (True, None)
    assert [text[each.start : each.end] for each in result.findings] == ["One more zither."]


def test_the_rescan_does_not_overrule_the_judge():
    text = f"A xylo. {filler(15)} {' '.join(f'Zone {n} has a zither.' for n in range(3))}"
    result, sent = judged(f"{'Go. ' * 30}{text}", clear)
    assert sent and "xylo" not in result.redacted
    assert result.redacted.count("zither") == 3


def test_a_sure_finding_stands_where_the_judge_points_elsewhere():
    def first_sentence(text):
        return Verdict(1.0, ((0, 3),), reason="stray")

    result, _ = judged("Hi. A zither.", first_sentence)
    assert (result.redacted, result.findings[0].reason) == ("[removed] A zither.", "stray")
    result, _ = judged("Hi. A xylo.", first_sentence, tau=1)
    assert result.redacted == "[removed] A xylo."


def test_what_a_failed_judge_leaves_flagged_is_named_as_unjudged():
    result, _ = judged(f"{APART} A harp.", lambda _: Failure("timed out"))
    assert [each.reason for each in result.findings] == ["unjudged"]
    assert result.redacted.startswith("Crate 0") and result.uncertain


@settings(max_examples=40)
@given(
    st.lists(
        st.sampled_from(["A xylo.", "A zither.", "A harp.", filler(3), filler(25)]), max_size=12
    ),
    st.integers(1, 3),
)
def test_a_judge_that_clears_everything_never_adds_a_flag(parts, cap):
    text = " ".join(parts)
    (alone, _), (result, _) = judged(text, None), judged(text, clear, judge_max_calls=cap)
    assert alone.flagged or not result.flagged
    assert result.redacted.count("xylo") == 0


@pytest.mark.parametrize("copies", [2, 5])
def test_a_repeated_passage_is_asked_about_once(copies):
    result, sent = judged(f"{APART} A harp.\n" * copies + APART, lambda _: Verdict(1.0))
    assert len(sent) == len(set(sent)) and "harp" not in result.redacted
