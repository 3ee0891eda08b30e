import pytest
from predictions import answer

from scout_guard.predictor_server.reward import latency_reward, reward
from scout_guard.routing.llm_predictor import MAX_ANSWER_TOKENS


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("true_ms", "tolerance"), [(3, 2), (4, 2), (5, 2.5), (1000, 500)])
@pytest.mark.parametrize(
    ("error", "expected"),
    [(0, 1), (0.5, 1), (0.51, 0.98), (0.75, 0.5), (0.99, 0.02), (1, 0), (1.5, 0)],
)
def test_latency_at_its_breakpoints(sign, true_ms, tolerance, error, expected):
    assert latency_reward(true_ms + sign * error * tolerance, true_ms) == pytest.approx(expected)


@pytest.mark.parametrize("is_right", [True, False])
@pytest.mark.parametrize(("predicted_ms", "expected"), [(100, 2), (137.5, 1.5), (900, 1)])
def test_latency_adds_to_a_correct_answer(is_right, predicted_ms, expected):
    assert reward(answer(is_right, predicted_ms), 50, is_right, 100) == expected


@pytest.mark.parametrize("is_right", [True, False])
def test_a_wrong_answer_earns_nothing_for_its_latency(is_right):
    assert reward(answer(not is_right, 100), 50, is_right, 100) == 0


def test_the_format_gates_everything():
    perfect = answer(True, 100)
    assert reward(perfect, MAX_ANSWER_TOKENS, True, 100) == 2
    assert reward(perfect, MAX_ANSWER_TOKENS + 1, True, 100) == 0
    assert reward(perfect.removesuffix("}"), 50, True, 100) == 0
