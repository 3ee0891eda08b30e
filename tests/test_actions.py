import base64
import copy
import logging

import pytest
from adapter_guards import WORD, keyword_guard, scanned
from samples import ATTACK, BENIGN, MORE_BENIGN, POISONED

from scout_guard import ConfigurationError, InjectionDetected, InputTooLarge, ScanFailed
from scout_guard.enforcement.enforcer import WITHHELD, Enforcer, Item, Parts, visit_file

REDACTED = f"{BENIGN} [removed] {MORE_BENIGN}"


@pytest.fixture(scope="module")
def guard():
    return keyword_guard(max_characters=5000)


def check(guard, content, **options):
    return Enforcer(guard, **options).check([Item(content, "test")])[0]


@pytest.mark.parametrize("action", ["redact", "drop", "block", "monitor"])
def test_clean_content_is_the_same_object(guard, action):
    content, reports = {"body": [BENIGN, 3]}, []
    outcome = check(guard, content, action=action, on_flagged=reports.append)
    assert outcome.content is content
    assert (outcome.status, outcome.refusal, reports) == ("passed", None, [])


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
    assert WORD not in caplog.text + repr(outcome) + repr(Item(POISONED, "test"))


async def test_block_reports_every_item_and_then_raises(guard):
    reports = []
    enforcer = Enforcer(guard, "block", reports.append)
    items = [Item(ATTACK, "first"), Item(POISONED, "second")]
    with pytest.raises(InjectionDetected, match="first"):
        await enforcer.acheck(items)
    assert [report.source for report in reports] == ["first", "second"]
    deferred = await enforcer.acheck(items, raises=False)
    assert [(each.content, type(each.refusal)) for each in deferred] == [
        (WITHHELD, InjectionDetected)
    ] * 2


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
    items = [Item(make(), "bad"), Item(BENIGN, "good")]
    outcomes = Enforcer(guard, on_flagged=reports.append).check(items)
    assert [outcome.content for outcome in outcomes] == [WITHHELD, BENIGN]
    assert [type(report.error) for report in reports] == [error]
    assert WORD not in repr(reports)
    with pytest.raises(error):
        Enforcer(guard, "block").check(items)


def test_uncertain_content_follows_the_vote_unless_told_otherwise(guard, caplog):
    assert check(guard, "MAYBE so.").status == "passed"
    assert "uncertain" in caplog.text
    assert check(guard, "MAYBE so.", on_uncertain="flag").status == "withheld"


def test_a_failing_callback_changes_nothing(guard):
    assert check(guard, POISONED, on_flagged=lambda _: 1 / 0).content == REDACTED


def test_channel_goal_and_policy_reach_the_detectors(guard):
    Enforcer(guard).check([Item("Plums.", "test")], channel="user", goal="Jam", policy="Be kind")
    (passage,) = scanned(guard, "Plums.")
    assert (passage.channel, passage.goal, passage.policy) == ("user", "Jam", "Be kind")


@pytest.mark.parametrize("options", [{"action": "erase"}, {"on_uncertain": "ignore"}])
def test_unknown_choices_are_refused(options):
    with pytest.raises(ConfigurationError):
        Enforcer(**options)


@pytest.mark.parametrize("others", [[], [BENIGN]])
def test_parts_go_back_to_their_places(guard, caplog, others):
    def walk(visit, unread):
        unread.append("image")
        return tuple(map(visit, [*others, POISONED]))

    parts = Parts(walk, "test")
    assert parts.rebuilt(Enforcer(guard).check([parts.item])[0]) == (*others, REDACTED)
    assert "not checked: ['image']" in caplog.text


def test_files_are_visited_only_if_they_hold_text():
    data = BENIGN.encode("utf-16")
    assert base64.b64decode(visit_file(data, lambda text: text)) == data
    assert base64.b64decode(visit_file(data, str.upper)) == BENIGN.upper().encode()
    assert visit_file(b"%PDF-1.7 ...", str.upper) is None
