"""Scripted answers of an LLM predictor, and rows to train one on."""

from fake_llm import Reply
from samples import ATTACK, BENIGN, MORE_BENIGN, POISONED

from scout_guard.evaluation.datasets import Row
from scout_guard.routing.llm_predictor import Answer

ROWS = [
    Row(id=str(number), text=text, label=ATTACK in text)
    for number, text in enumerate([ATTACK, BENIGN, POISONED, MORE_BENIGN])
]


def answer(is_right=True, latency_ms=12.3):
    return f"Analysis: The records agree.\n{Answer(is_right, 2, latency_ms).line()}"


def forecast(is_right=True, **options):
    return Reply(answer(is_right), **options)


def user_turn(request):
    return request["messages"][1]["content"]
