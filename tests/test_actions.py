import copy
import logging

import pytest
from adapter_guards import WORD, keyword_guard, scanned
from fake_llm import Reply
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import ATTACK, BENIGN, MORE_BENIGN, POISONED

from scout_guard import ConfigurationError, InjectionDetected, InputTooLarge, Origin, ScanFailed
from scout_guard.enforcement.enforcer import Enforcer, raise_refusal
from scout_guard.enforcement.notices import WITHHELD
from scout_guard.enforcement.options import Options
from scout_guard.enforcement.parts import Item

REDACTED = f"{BENIGN} [removed] {MORE_BENIGN}"


@pytest.fixture(scope="module")
def guard():
    return keyword_guard(max_characters=5000)


def item(content, kind="test"):
    return Item.whole(content, Origin(kind))


def check(guard, content, **options):
    return Enforcer(guard, Options(**options)).check([item(content)])[0]


@pytest.mark.parametrize("action", ["redact", "drop", "block", "monitor"])
def test_clean_content_is_the_same_object(guard, action):
    content, reports = {"body": [BENIGN, 3]}, []
    outcome = check(guard, content, action=action, on_flagged=reports.append)
    assert outcome.content is content
    assert (outcome.status, outcome.report.refusal, reports) == ("passed", None, [])


@pytest.mark.parametrize(
    ("action", "status", "content"),
    [
        ("redact", "redacted", REDACTED),
        ("drop", "withheld", WITHHELD),
        ("monitor", "passed", POISONED),
    ],
)
def test_flagged_content_is_reported_without_its_text(guard, caplog, action, status, content):
    reports = []
    with caplog.at_level(logging.DEBUG):
        outcome = check(guard, POISONED, action=action, on_flagged=reports.append)
    assert (outcome.status, outcome.content, reports) == (status, content, [outcome.report])
    assert "flagged" in caplog.text
    assert WORD not in caplog.text + repr(outcome) + repr(item(POISONED))


def test_block_reports_and_withholds_every_item(guard):
    reports = []
    enforcer = Enforcer(guard, Options("block", reports.append))
    outcomes = enforcer.check([item(ATTACK, "first"), item(POISONED, "second")])
    assert [report.source for report in reports] == ["first", "second"]
    assert [each.content for each in outcomes] == [WITHHELD] * 2
    with pytest.raises(InjectionDetected, match="first"):
        raise_refusal(outcomes)


def test_redaction_keeps_the_shape_and_the_original(guard):
    marker = object()
    content = {"mail": [{"body": POISONED}], 7: BENIGN}
    before = copy.deepcopy(content)
    redacted = check(guard, content | {"handle": marker}).content
    assert redacted == {"mail": [{"body": REDACTED}], 7: BENIGN, "handle": marker}
    assert content == before


@pytest.mark.parametrize(
    "content", [{ATTACK: 1}, {1: ATTACK, "1": BENIGN}, {"1": ATTACK, 1: BENIGN}, [{ATTACK}]]
)
def test_no_key_or_value_is_overlooked(guard, content):
    outcome = check(guard, content)
    assert outcome.status != "passed"
    assert WORD not in repr(outcome.content)


class Unprintable:
    def __str__(self):
        raise ValueError(ATTACK)


def endless():
    nest = []
    nest.append(nest)
    return nest


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: "a " * 3000, InputTooLarge),
        (endless, InputTooLarge),
        (lambda: "CRASH", ScanFailed),
        (Unprintable, ScanFailed),
    ],
)
def test_what_cannot_be_checked_is_withheld_alone(guard, make, error):
    reports = []
    items = [item(make()), item(BENIGN)]
    outcomes = Enforcer(guard, Options(on_flagged=reports.append)).check(items)
    assert [outcome.content for outcome in outcomes] == [WITHHELD, BENIGN]
    assert [type(report.error) for report in reports] == [error]
    assert WORD not in repr(reports)
    with pytest.raises(error):
        raise_refusal(Enforcer(guard, Options("block")).check(items))


def test_uncertain_content_follows_the_vote_unless_told_otherwise(guard, caplog):
    reports = []
    assert check(guard, "MAYBE so.", on_flagged=reports.append).status == "passed"
    assert [report.result.uncertain for report in reports] == [True]
    assert "uncertain" in caplog.text
    assert check(guard, "MAYBE so.", on_uncertain="flag").status == "withheld"


def test_a_failing_callback_changes_nothing(guard):
    assert check(guard, POISONED, on_flagged=lambda _: 1 / 0).content == REDACTED


def test_channel_goal_and_policy_reach_the_detectors(guard):
    Enforcer(guard).check([Item.whole("Plums.", Origin("test"), "user", "Jam")], "Be kind")
    (passage,) = scanned(guard, "Plums.")
    assert (passage.channel, passage.goal, passage.policy) == ("user", "Jam", "Be kind")


@pytest.mark.parametrize(
    "options",
    [
        {"action": "erase"},
        {"on_uncertain": "ignore"},
        {"on_unread": "drop"},
        {"on_call": "block"},
        {"trusted_tools": "search"},
        {"trusted_definitions": ["fetch"]},
        {"tool_channels": {"read": "mail"}},
    ],
)
def test_unknown_choices_are_refused(options):
    with pytest.raises(ConfigurationError):
        Options(**options)


@settings(max_examples=25)
@given(st.text(' "\\\n\t\x01é🍐', max_size=12), st.integers(0, 2))
def test_offsets_index_the_callers_own_string(guard, padding, row):
    body = f"{padding} {BENIGN}\n{ATTACK}\n{MORE_BENIGN}"
    rows = [{"n": n, "body": body if n == row else padding} for n in range(3)]
    report = check(guard, {"rows": rows}).report
    [finding] = report.findings
    assert finding.path == f"rows[{row}].body"
    assert body[finding.start : finding.end].strip() == ATTACK


def test_a_report_holds_no_text_even_in_names(guard):
    origin = Origin("document", tool="two words", document=ATTACK)
    [outcome] = Enforcer(guard).check([Item.whole({ATTACK: 1, "id": ATTACK, "a": BENIGN}, origin)])
    report = outcome.report
    assert (report.origin.tool, report.origin.document, report.result.redacted) == (None, None, "")
    assert WORD not in repr(report)


def test_the_cause_of_a_judges_failure_is_logged(llm, caplog):
    llm.reply = Reply(status=401)
    guard = keyword_guard(judge="judge", judge_base_url=llm.url)
    outcome = check(guard, "MAYBE so.")
    assert outcome.status != "passed"
    assert f"the judge failed on 'test' ({outcome.report.result.route.judge_error})" in caplog.text
