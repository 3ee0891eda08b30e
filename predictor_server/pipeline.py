"""From labelled rows to an adapter: outcomes, rationales, SFT and GRPO."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from random import Random

from scout_guard.errors import ConfigurationError
from scout_guard.evaluation.datasets import Row
from scout_guard.guard import Guard
from scout_guard.predictor_server.outcomes import Observation, observe
from scout_guard.predictor_server.rationales import write_answers
from scout_guard.predictor_server.recipe import Recipe
from scout_guard.predictor_server.trainers import Student
from scout_guard.routing.llm_predictor import question, read_system_prompt
from scout_guard.runtime.endpoint import Endpoint

_log = logging.getLogger(__name__)


def train_predictor(
    guard: Guard, rows: Sequence[Row], out: Path, recipe: Recipe, teacher: Endpoint | None = None
) -> Path:
    """Train on the guard's pool and system prompt, and return the last stage's adapter folder."""
    if out.exists() and any(out.iterdir()):
        raise ConfigurationError(f"{out} is not empty; name a new folder")
    out.mkdir(parents=True, exist_ok=True)
    system_prompt = read_system_prompt(guard.settings.predictor_prompt)
    student = Student(recipe, system_prompt)  # First, so that a bad name wastes no paid calls.

    outcomes = [*observe(guard, Random(recipe.seed).sample(rows, len(rows)))]
    if len(outcomes) < 2:
        raise ConfigurationError("too few rows have readable text that is not an anchor's")
    # GRPO learns nothing from an outcome whose answer SFT has memorised.
    reserved = min(recipe.grpo_steps * recipe.batch_size, len(outcomes) // 2)
    for_grpo, for_sft = outcomes[:reserved], outcomes[reserved:]
    _log.info("%d outcomes for SFT, and %d for GRPO", len(for_sft), len(for_grpo))
    answers = write_answers(for_sft, teacher)
    _save_outcomes(out / "outcomes.jsonl", outcomes, [*[None] * reserved, *answers])
    (out / "system-prompt.txt").write_bytes(system_prompt.encode())

    logs = {"sft": student.imitate(for_sft, answers, adapter := out / "sft")}
    if for_grpo:
        logs["grpo"] = student.reinforce(for_grpo, adapter := out / "grpo")
    (out / "training.json").write_text(json.dumps({"recipe": asdict(recipe), **logs}, indent=1))
    return adapter


def _save_outcomes(
    file: Path, outcomes: Sequence[Observation], answers: Sequence[str | None]
) -> None:
    with file.open("w") as stream:
        for outcome, answer in zip(outcomes, answers, strict=True):
            fields = {
                "row": outcome.row_id,
                "detector": outcome.history.detector,
                **outcome.truth._asdict(),
                "question": question(outcome.sample, outcome.history),
                "answer": answer,
            }
            print(json.dumps(fields), file=stream)
