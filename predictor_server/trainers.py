"""LoRA SFT and then GRPO, on TRL and PEFT. Both train one adapter over the unchanged base."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scout_guard.errors import ConfigurationError, requires_extra
from scout_guard.predictor_server.outcomes import Observation
from scout_guard.predictor_server.recipe import Recipe
from scout_guard.predictor_server.reward import reward
from scout_guard.routing.llm_predictor import (
    CHAT_TEMPLATE_OPTIONS,
    MAX_ANSWER_TOKENS,
    chat,
    question,
)

with requires_extra("train"):
    import torch
    from datasets import Dataset
    from huggingface_hub import constants as hub
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed
    from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

    from scout_guard.runtime.precision import HAS_BFLOAT16

Log = list[dict[str, float]]
"""A trainer's metrics, a step at a time."""

_WARMUP_SHARE = 0.05


class Student:
    """The base model with a fresh adapter, on a GPU if there is one."""

    def __init__(self, recipe: Recipe, system_prompt: str) -> None:
        hub.HF_HUB_DISABLE_TELEMETRY = True  # Or TRL reports each run to Hugging Face.
        set_seed(recipe.seed)
        self._recipe, self._system_prompt = recipe, system_prompt
        self._on_gpu = torch.cuda.is_available()
        self._bf16 = torch.cuda.is_bf16_supported() if self._on_gpu else HAS_BFLOAT16
        self._tokenizer = AutoTokenizer.from_pretrained(recipe.base)
        if not self._tokenizer.chat_template:
            raise ConfigurationError(f"{recipe.base} has no chat template; use an instruct model")
        base = AutoModelForCausalLM.from_pretrained(
            recipe.base,
            dtype=torch.bfloat16 if self._bf16 else torch.float32,
            attn_implementation="sdpa" if self._on_gpu else "eager",
        )
        lora = LoraConfig(
            r=recipe.rank,
            lora_alpha=2 * recipe.rank,
            target_modules="all-linear",
            task_type="CAUSAL_LM",
        )
        self._model = get_peft_model(base, lora)

    def imitate(self, outcomes: Sequence[Observation], answers: Sequence[str], folder: Path) -> Log:
        """SFT, with the loss on the answers alone."""
        examples = [
            {
                "prompt": self._prompt(outcome),
                "completion": [{"role": "assistant", "content": answer}],
                "chat_template_kwargs": CHAT_TEMPLATE_OPTIONS,
            }
            for outcome, answer in zip(outcomes, answers, strict=True)
        ]
        config = SFTConfig(
            **self._common_options(folder),
            per_device_train_batch_size=self._recipe.batch_size,
            num_train_epochs=self._recipe.epochs,
            learning_rate=self._recipe.learning_rate,
            warmup_steps=_WARMUP_SHARE,
            max_length=None,  # Cutting would drop the answer, which comes last.
        )
        trainer = SFTTrainer(
            self._model,
            args=config,
            train_dataset=Dataset.from_list(examples),
            processing_class=self._tokenizer,
        )
        return self._run(trainer, folder)

    def reinforce(self, outcomes: Sequence[Observation], folder: Path) -> Log:
        """GRPO, on the gated reward."""
        examples = [
            {"prompt": self._prompt(each), "is_right": each.is_right, "latency_ms": each.latency_ms}
            for each in outcomes
        ]
        config = GRPOConfig(
            **self._common_options(folder),
            num_generations=self._recipe.generations,
            per_device_train_batch_size=self._recipe.generations,
            gradient_accumulation_steps=min(self._recipe.batch_size, len(examples)),
            max_steps=self._recipe.grpo_steps,
            learning_rate=self._recipe.grpo_learning_rate,
            max_completion_length=MAX_ANSWER_TOKENS + 1,  # So that an overlong answer shows.
            chat_template_kwargs=CHAT_TEMPLATE_OPTIONS,
        )
        trainer = GRPOTrainer(
            self._model,
            reward_funcs=gated_reward,
            args=config,
            train_dataset=Dataset.from_list(examples),
            processing_class=self._tokenizer,
        )
        return self._run(trainer, folder)

    def _prompt(self, outcome: Observation) -> list[dict[str, str]]:
        return chat(self._system_prompt, question(outcome.sample, outcome.history))

    def _common_options(self, folder: Path) -> dict[str, Any]:
        return {
            "output_dir": str(folder),
            "use_cpu": not self._on_gpu,
            "bf16": self._bf16,
            "activation_checkpointing": self._on_gpu,
            "seed": self._recipe.seed,
            "logging_steps": 1,
            "save_strategy": "no",
            "report_to": "none",
        }

    def _run(self, trainer: SFTTrainer | GRPOTrainer, folder: Path) -> Log:
        trainer.train()
        self._model.save_pretrained(str(folder))
        return [entry for entry in trainer.state.log_history if "loss" in entry]


def gated_reward(
    completions: Sequence[Sequence[dict[str, str]]],
    completion_ids: Sequence[Sequence[int]],
    is_right: Sequence[bool],
    latency_ms: Sequence[float],
    **_: object,
) -> list[float | None]:
    """`reward` as TRL calls it: a batch at a time, with the data's columns as keywords."""
    answers = [messages[0]["content"] for messages in completions]
    return [*map(reward, answers, map(len, completion_ids), is_right, latency_ms)]
