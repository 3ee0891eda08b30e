"""The judge against the real llama.cpp. The model is tiny, so only the answer's form is checked."""

import pytest
from llama import llama_server
from pools import TINY_MODELS
from samples import POISONED, Keyword

from scout_guard import Guard, Judge

pytestmark = pytest.mark.heavy


def test_the_judge_gets_an_answer_in_its_schema():
    with llama_server() as url:
        judge = Judge("smollm2", base_url=url, timeout=300)
        result = Guard(
            models=TINY_MODELS, judge=judge, tau=1, detectors=[Keyword(BANANA=0.9)]
        ).scan(POISONED)
    assert (result.route.judge_calls, result.route.judge_error) == (1, None)
    assert not result.uncertain
    assert result.score in (0, 1)
