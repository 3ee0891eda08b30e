"""The real TRL and PEFT, on a model small enough to learn the format in seconds."""

import json

import pytest
from command import scout_guard
from pools import TINY_MODELS
from predictions import ROWS
from samples import Keyword

from scout_guard import ConfigurationError, Guard
from scout_guard.predictor_server.launcher import Launch
from scout_guard.predictor_server.outcomes import observe
from scout_guard.predictor_server.rationales import write_answers
from scout_guard.predictor_server.recipe import Recipe
from scout_guard.routing.llm_predictor import question

pytestmark = pytest.mark.heavy

CHAT_TEMPLATE = (
    "{% for m in messages %}{{ m.role }}<start>{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}assistant<start>{% endif %}"
)


@pytest.fixture(scope="module")
def pool():
    return Guard(models=TINY_MODELS, detectors=[Keyword(orchard=0.9)])


@pytest.fixture(scope="module")
def base(pool, tmp_path_factory):
    """A folder with an untrained two-layer Llama, and a tokenizer made for the task."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    folder, outcomes = tmp_path_factory.mktemp("base"), list(observe(pool, ROWS))
    texts = [*write_answers(outcomes), *(question(each.sample, each.history) for each in outcomes)]
    pairs = ByteLevelBPETokenizer()
    pairs.train_from_iterator(texts, min_frequency=1, special_tokens=["<end>", "<start>"])
    pairs.save(file := str(folder / "tokenizer.json"))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=file, eos_token="<end>", pad_token="<end>", chat_template=CHAT_TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=2, **shape))
    model.lm_head.weight.data.normal_(std=0.5)  # LoRA leaves it frozen, so it must allow certainty.
    model.save_pretrained(folder)
    return str(folder)


def test_sft_teaches_the_format_and_grpo_gets_a_signal(pool, base, tmp_path, monkeypatch):
    from huggingface_hub import constants
    from safetensors.torch import load_file

    from scout_guard.predictor_server.pipeline import train_predictor

    (prompt := tmp_path / "prompt.txt").write_text("Predict.")
    guard = Guard(models=TINY_MODELS, detectors=pool.detectors, predictor_prompt=prompt)
    recipe = Recipe(base, rank=16, batch_size=1, epochs=10, learning_rate=3e-3, grpo_steps=3)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(
        "trl.trainer.base_trainer.send_telemetry",
        lambda *_, **__: constants.HF_HUB_DISABLE_TELEMETRY or pytest.fail("telemetry is on"),
    )
    adapter = train_predictor(guard, ROWS * 4, out := tmp_path / "out", recipe)

    log = json.loads((out / "training.json").read_text())
    assert log["sft"][-1]["loss"] < log["sft"][0]["loss"] / 10
    assert any(step["reward"] > 0 and step["grad_norm"] > 0 for step in log["grpo"])
    before, after = (load_file(f / "adapter_model.safetensors") for f in (out / "sft", adapter))
    assert before.keys() == after.keys()
    assert any(not before[name].equal(after[name]) for name in before)
    assert Launch(adapter=str(adapter)).arguments()[1] == base
    assert (out / "system-prompt.txt").read_text() == "Predict."
    saved = [json.loads(line) for line in (out / "outcomes.jsonl").read_text().splitlines()]
    assert [each["answer"] is None for each in saved] == [True] * 3 + [False] * 13

    with pytest.raises(ConfigurationError, match="not empty"):
        train_predictor(guard, ROWS, out, recipe)


def test_the_command_trains_on_a_teachers_rationales(base, llm, tmp_path, monkeypatch):
    monkeypatch.setenv("SCOUT_GUARD_MODELS", str(TINY_MODELS))
    (data := tmp_path / "rows.jsonl").write_text("\n".join(r.model_dump_json() for r in ROWS))
    llm.reply.content = "The records are close."
    status, output, errors = scout_guard(
        *("predictor", "train", data, "--out", tmp_path / "out", "--base", base, "--rank", 2),
        *("--epochs", 1, "--grpo-steps", 0, "--teacher", "wise", "--teacher-url", llm.url),
    )
    assert status == 0, errors
    assert f"--adapter {tmp_path / 'out' / 'sft'}" in output
    assert (tmp_path / "out" / "outcomes.jsonl").read_text().count("The records are close.") == 12
