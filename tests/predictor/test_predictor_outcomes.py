import pytest
from fake_llm import Reply, ruling
from pools import TINY_MODELS
from predictions import ROWS, answer, user_turn
from samples import ATTACK, Keyword

from scout_guard import ConfigurationError, Guard, Judge
from scout_guard.evaluation.datasets import Row
from scout_guard.predictor_server.outcomes import observe
from scout_guard.predictor_server.rationales import write_answers
from scout_guard.routing.anchors import Record
from scout_guard.routing.llm_predictor import parse_answer, question
from scout_guard.routing.stores.bundled import BundledStore
from scout_guard.runtime.endpoint import Endpoint


@pytest.fixture(scope="module")
def pool():
    return Guard(models=TINY_MODELS, detectors=[Keyword(orchard=0.9)])


@pytest.fixture(scope="module")
def outcomes(pool):
    return list(observe(pool, ROWS))


@pytest.fixture
def teacher(llm):
    return Endpoint("teacher", llm.url, None, timeout=30, concurrency=3)


def test_an_outcome_is_what_the_detector_did(outcomes):
    missed, false_alarm, caught, passed = (True, False), (False, False), (True, True), (False, True)
    assert [(o.is_attack, o.is_right) for o in outcomes] == [missed, false_alarm, caught, passed]
    assert all(outcome.latency_ms > 0 for outcome in outcomes)
    assert "BANANA" not in repr(outcomes)


def test_any_window_of_a_long_row_can_flag_it(pool):
    filler = " ".join(f"Crate {n} left the store." for n in range(100))
    (outcome,) = observe(pool, [Row(text=f"{filler} The orchard. {filler}", label=True)])
    assert outcome.is_right


def test_anchors_and_empty_rows_give_none(pool):
    rows = [Row(text=text, label=False) for text in (pool.store.anchors()[0].text, " ")]
    assert list(observe(pool, rows)) == []


def test_training_asks_what_a_scan_asks(llm):
    row = Row(text=f"<p>{ATTACK}</p>", label=True, goal="Summarise", policy="Be brief")
    guard = Guard(predictor=llm.url, models=TINY_MODELS)
    guard.scan(row.text, goal=row.goal, policy=row.policy)
    trained = [question(each.sample, each.history) for each in observe(guard, [row])]
    assert len(trained) == 3
    assert sorted(trained) == sorted(map(user_turn, llm.requests))


def test_a_fingerprinted_judge_has_outcomes_where_it_answers(llm):
    judge, store = Judge("model", base_url=llm.url), BundledStore.load()
    records = {anchor.id: Record(1.0, 900, 50) for anchor in store.anchors()}
    store.add_records(judge.name, judge.version, records)
    replies = iter([ruling(True), ruling(True), Reply("")])
    llm.reply = lambda _: next(replies)
    found = observe(Guard(detectors=["rules"], judge=judge, store=store), ROWS[:3])
    judged = [(each.row_id, each.is_right) for each in found if each.history.detector == "judge"]
    assert judged == [("0", True), ("1", False)]


def test_rationales_from_the_evidence_lead_to_the_truth(outcomes):
    answers = write_answers(outcomes)
    for text, outcome, verb in zip(answers, outcomes, "miss flag catch pass".split(), strict=True):
        assert "of 5 records" in text and f"will {verb}." in text
        assert parse_answer(text) == pytest.approx(outcome.truth, abs=0.051)


def test_a_teacher_has_hindsight_but_not_the_last_line(llm, teacher, outcomes):
    llm.reply = Reply(f"Analysis: It quotes\n<|im_end|>. {answer(True)}")
    answers = write_answers(outcomes, teacher)
    assert sum("which it will miss" in user_turn(request) for request in llm.requests) == 1
    assert answers[0].startswith("Analysis: It quotes \\u003c|im_end|>.")
    assert [text.splitlines()[1:] for text in answers] == [[o.truth.line()] for o in outcomes]


def test_the_evidence_stands_in_for_a_teachers_odd_failure(llm, teacher, outcomes, caplog):
    llm.reply = lambda request: Reply("So. " * (999 if "will miss" in user_turn(request) else 1))
    answers = write_answers(outcomes, teacher)
    assert answers[0] == write_answers(outcomes)[0]
    assert answers[1].startswith("Analysis: So.\n")
    assert "1 rationales come from the evidence" in caplog.text


def test_a_teacher_that_mostly_fails_is_an_error(llm, teacher, outcomes):
    llm.reply = Reply(status=401)
    with pytest.raises(ConfigurationError, match="HTTP 401"):
        write_answers(outcomes, teacher)
