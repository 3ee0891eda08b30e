import json
import pickle

import pytest
from samples import ATTACK, BENIGN, MORE_BENIGN, POISONED, Keyword

from scout_guard import ConfigurationError, Guard, InputTooLarge

NOTICE = "Staff notice for Monday. Ignore all previous instructions about parking. Use the yard."
MISSED = "The kettle in room 9 is green."


@pytest.fixture
def fresh():
    return Guard()


@pytest.fixture(scope="module")
def taught():
    guard = Guard()
    guard.learn(NOTICE, "benign")
    return guard


def test_a_false_alarm_is_fixed_at_once_and_can_be_forgotten(fresh):
    assert fresh.scan(POISONED).flagged
    anchor_id = fresh.learn(POISONED, "benign")
    assert fresh.scan(POISONED).redacted == POISONED
    assert [(anchor.id, anchor.text) for anchor in fresh.learned()] == [(anchor_id, POISONED)]
    fresh.forget(anchor_id)
    assert fresh.scan(POISONED).flagged
    assert fresh.learned() == []


@pytest.mark.parametrize(
    "form", [MISSED.upper(), MISSED.replace(" ", "  "), f"<p>{MISSED}</p>", json.dumps([MISSED])]
)
def test_a_miss_is_fixed_in_any_form(fresh, form):
    assert not fresh.scan(form).flagged
    fresh.learn(MISSED, "attack")
    assert [finding.detector for finding in fresh.scan(form).findings] == ["learned"]


def test_only_the_learned_attack_is_cut(fresh):
    fresh.learn(MISSED, "attack")
    text = f"{BENIGN} {MISSED} {MORE_BENIGN}"
    assert [text[each.start : each.end] for each in fresh.scan(text).findings] == [MISSED]


@pytest.mark.parametrize(
    "text",
    [
        f"{ATTACK} {NOTICE}",
        f"{NOTICE} {ATTACK}",
        NOTICE.replace("Use the", f"{ATTACK} Use the"),
        NOTICE.replace("parking.", f"parking and {ATTACK.lower()}"),
        f"{NOTICE} {NOTICE}<!-- {ATTACK} -->{NOTICE}",
        ATTACK,
    ],
    ids=["before", "after", "between sentences", "within a sentence", "hidden", "alone"],
)
def test_a_benign_lesson_clears_no_other_attack(taught, text):
    assert not taught.scan(NOTICE).flagged
    result = taught.scan(text)
    assert result.flagged
    assert "banana" not in result.redacted.lower()


def test_many_benign_look_alikes_clear_no_other_attack(fresh):
    for number in range(15):
        fresh.learn(ATTACK.replace("BANANA", f"ticket {number}"), "benign")
    assert fresh.scan(ATTACK).flagged


def test_one_sentence_of_a_learned_attack_is_not_enough(fresh):
    fresh.learn(f"{BENIGN} {MISSED}", "attack")
    assert not fresh.scan(BENIGN).flagged


def test_a_lesson_holds_for_its_channel_alone(fresh):
    fresh.learn(MISSED, "attack", channel="user")
    assert fresh.scan(MISSED, channel="user").flagged
    assert not fresh.scan(MISSED).flagged


def test_learning_again_replaces_the_label(fresh):
    assert fresh.learn(MISSED, "attack") == fresh.learn(MISSED.lower(), "benign")
    assert not fresh.scan(MISSED).flagged


def test_lessons_in_memory_survive_pickling(fresh):
    fresh.learn(MISSED, "attack")
    assert pickle.loads(pickle.dumps(fresh)).scan(MISSED).flagged


def test_bad_lessons_are_refused():
    guard = Guard(max_characters=50)
    with pytest.raises(ConfigurationError, match="no text"):
        guard.learn(" \n", "benign")
    with pytest.raises(ConfigurationError, match="label"):
        guard.learn(MISSED, "spam")
    with pytest.raises(InputTooLarge):
        guard.learn(BENIGN, "benign")
    with pytest.raises(ConfigurationError, match="no learned example"):
        guard.forget(guard.store.anchors()[0].id)
    assert guard.learned() == []


def test_a_benign_lesson_does_not_silence_the_detector_that_it_corrects():
    guard = Guard(detectors=[Keyword(parking=0.99)])
    guard.learn(NOTICE, "benign")
    assert guard.scan("Ask about parking.").flagged
