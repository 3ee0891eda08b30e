"""The paper's gated reward: format * correct * (1 + latency)."""

from scout_guard.routing.llm_predictor import MAX_ANSWER_TOKENS, parse_answer

_MIN_TOLERANCE_MS = 2.0


def reward(answer: str, tokens: int, is_right: bool, latency_ms: float) -> float:
    """From 0 to 2, for an answer of so many tokens, given what the detector really did."""
    prediction = parse_answer(answer)
    if prediction is None or tokens > MAX_ANSWER_TOKENS or prediction.is_right != is_right:
        return 0.0
    return 1 + latency_reward(prediction.latency_ms, latency_ms)


def latency_reward(predicted_ms: float, true_ms: float) -> float:
    """1 within half the tolerance, falling in a line to 0 at the tolerance."""
    tolerance = max(_MIN_TOLERANCE_MS, true_ms / 2)
    return min(1.0, max(0.0, 2 * (1 - abs(predicted_ms - true_ms) / tolerance)))
