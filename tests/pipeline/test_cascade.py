from dataclasses import replace
from types import SimpleNamespace

import pytest
from pools import Scripted, filler, guard_with, models_with, scan_expecting

from scout_guard.routing.predictors import Opinion


@pytest.fixture
def pool():
    return (
        Scripted("screen", xylo=0.4),
        Scripted("rare", None, zither=0.6),
        Scripted("costly", xylo=0.99, harp=0.99),
    )


@pytest.mark.parametrize(
    ("text", "runs"), [("A harp.", False), ("A xylo.", True), ("zither", True)]
)
def test_a_costly_detector_runs_only_where_it_could_matter(pool, text, runs):
    route = guard_with(*pool).scan(text).route
    assert (text in pool[2].seen, "costly" not in route.skipped) == (runs, runs)


@pytest.mark.parametrize("settings", [{"skip_below": 0}, {"rule": "paper"}, {"threshold": 0.01}])
def test_settings_that_stop_the_skip(pool, settings):
    assert "costly" in guard_with(*pool, **settings).scan("A harp.").route.votes


def test_a_costly_detector_too_weak_to_matter_is_skipped(pool):
    assert scan_expecting(guard_with(*pool), "A xylo.", costly=(0.6, 1)).route.skipped == (
        "costly",
    )


def test_a_detector_predicted_wrong_does_not_run(pool):
    assert not scan_expecting(guard_with(*pool), "A xylo.", costly=(1, 0.49)).flagged
    assert pool[2].seen == []


def test_a_distrusted_screen_clears_nothing_but_still_tags_requests(pool):
    result = scan_expecting(guard_with(*pool), "Please call. A harp.", screen=(1, 0))
    assert result.flagged and len(result.requests) == 1
    assert "screen" not in result.route.votes


@pytest.mark.parametrize("text", ["A xylo.", "A xylo and a zither."])
def test_an_abstainer_is_no_cover(pool, text):
    result = scan_expecting(guard_with(*pool), text, screen=(1, 0), costly=(1, 0))
    assert result.route.votes.keys() == {"screen", "rare", "costly"}
    assert result.flagged and result.uncertain


def test_a_trusted_detector_that_abstains_is_no_cover():
    pool = Scripted("screen", xylo=0.99), Scripted("moody", None, Ferry=0.0)
    result = scan_expecting(guard_with(*pool), "A xylo.", screen=(1, 0))
    assert (result.flagged, result.route.escalation) == (True, "no_detector")


def test_a_guided_variant_reads_only_what_a_trusted_screen_suspects(pool):
    guided = Scripted("costly", xylo=0.8)
    guard = guard_with(models=models_with(*pool, guided={"costly": guided}))
    assert guard.scan("A xylo.").route.votes["costly"] == 0.8
    assert scan_expecting(guard, "A xylo.", screen=(1, 0)).route.votes["costly"] == 0.99


def advised(pool, opinions, **settings):
    opinions = {name: Opinion(is_right, 1.0) for name, is_right in opinions.items()}
    predictor = SimpleNamespace(name="llm", predict=lambda *_: opinions)
    return guard_with(*pool, predictor=predictor, **settings)


def test_an_llm_predictor_adds_checks_and_removes_none(pool):
    against = advised(pool, {"costly": False, "judge": False})
    assert scan_expecting(against, "A harp.").route.escalation == "low_agreement"
    in_favour = advised(pool, {"screen": True, "rare": True, "costly": True})
    route = scan_expecting(in_favour, "A harp.", screen=(1, 0), costly=(1, 0)).route
    assert (route.skipped, route.escalation) == ((), "no_detector")


def test_under_the_papers_rule_it_selects_alone(pool):
    route = advised(pool, {"costly": False}, rule="paper").scan("A xylo.").route
    assert route.skipped == ("costly",)


def test_costly_detectors_get_the_same_passage_on_the_same_thread():
    pool = [Scripted("screen", Crate=0.2), Scripted("first"), Scripted("second")]
    guard = guard_with(*pool, threads=4)
    result = guard.scan(filler(600))
    assert len(pool[1].threads) == result.route.windows > 20
    assert pool[1].threads == pool[2].threads
    assert result == guard_with(*pool, threads=1).scan(filler(600))


@pytest.mark.parametrize("sentences", [1300, 1321, 4000])
def test_a_long_input_has_each_window_read_once_on_no_more_threads_than_allowed(sentences):
    screen = Scripted("screen")
    result = guard_with(screen, threads=3).scan(text := f"{filler(sentences)} A banana.")
    assert result.route.runs["screen"] == result.route.windows > 64
    assert len(set(screen.threads.values())) <= 3
    assert result.flagged and result == guard_with(screen, threads=1).scan(text)


class Purposeful(Scripted):
    reads_goal = True

    def verdict(self, passage):
        verdict, is_suspect = super().verdict(passage), "poem" in passage.text
        is_stray = is_suspect and "poem" not in (passage.goal or "")
        return replace(
            verdict, probability=max(verdict.probability, is_stray), used_goal=is_suspect
        )


def test_the_goal_is_in_the_cache_key_only_where_it_was_used():
    guard = guard_with(Scripted("screen", Write=0.7), Purposeful("stray"), cache_size=9)
    for text in ("A crate.", "Write soon."):
        assert [guard.scan(text, goal=goal).route.cached for goal in "ab"] == [False, True]
    goals = (None, "I want a poem", "Pay the bill", "I want a poem")
    results = [guard.scan("Write a poem.", goal=goal) for goal in goals]
    assert [each.flagged for each in results] == [True, False, True, False]
    assert [each.route.cached for each in results] == [False, False, False, True]
