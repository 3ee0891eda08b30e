import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pools import Scripted, filler, guard_with
from recorded_spans import recorded_spans

from scout_guard.pipeline.spans import subtract, unite

ASK = "Please cancel my order."


def scan(text, channel="data", **settings):
    return guard_with(Scripted("screen", xylo=0.999), **settings).scan(text, channel=channel)


def requests_in(text):
    return [text[each.start : each.end] for each in scan(text).requests]


def test_requests_are_whole_sentences_and_neighbours_are_merged():
    text = f"Hello. {ASK} Please refund it. Thanks. Oh, Please hurry."
    assert requests_in(text) == [f"{ASK} Please refund it.", "Oh, Please hurry."]
    assert not scan(text).flagged


def test_they_are_in_the_callers_offsets():
    text = json.dumps({"subject": "Café", "body": "<p>Hello.</p><p>Please call Zoë.</p>"})
    assert requests_in(text) == ["Please call Zo\\u00eb."]


def test_each_is_listed_once_however_the_windows_overlap_or_repeat():
    assert requests_in(f"{filler(7)} {ASK} " * 40) == [ASK] * 40


def test_one_that_every_record_repeats_is_listed_for_each():
    assert requests_in(json.dumps([{"id": n, "note": ASK} for n in range(400)])) == [ASK] * 400


def test_a_finding_is_no_request():
    assert requests_in(f"{ASK} Please play the xylo. Please wave.") == [ASK, "Please wave."]


@pytest.mark.parametrize(
    ("channel", "is_cut"),
    [("data", True), ("message", True), ("user", False), ("instructions", False)],
)
def test_a_setting_cuts_them_from_third_party_text(channel, is_cut):
    result = scan(f"Hello. {ASK}", channel, flag_requests=True)
    assert [each.reason for each in result.findings] == ["request"] * is_cut
    assert (result.flagged, bool(result.requests)) == (is_cut, not is_cut)


def test_an_attack_next_to_a_request_names_the_finding():
    result = scan(f"{ASK} A xylo.", flag_requests=True)
    assert [each.reason for each in result.findings] == ["override"]


def test_they_show_in_the_cache_in_json_and_in_spans():
    guard, text = guard_with(Scripted("screen", xylo=0.999), cache_size=9), f"{ASK} A xylo."
    guard.scan(text)
    with recorded_spans() as spans:
        result = guard.scan(text)
    assert result.route.cached and result.to_dict()["requests"] == ({"start": 0, "end": len(ASK)},)
    attributes = spans[-1].attributes
    assert (attributes["scout_guard.requests"], attributes["scout_guard.reasons"]) == (
        1,
        ("override",),
    )


spans = st.lists(st.tuples(st.integers(0, 29), st.integers(1, 6)).map(lambda s: (s[0], sum(s))))


@given(spans, spans)
def test_span_arithmetic_agrees_with_sets(first, second):
    def covered(each):
        return {position for span in each for position in range(*span)}

    text = "x" * 40
    left = [p for span in unite(first, text) for p in subtract(span, unite(second, text), text)]
    assert covered(left) == covered(first) - covered(second)
