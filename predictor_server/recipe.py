"""The size of a training run. Apart from the trainers, so that reading it needs no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """The base model and the rank are the paper's."""

    base: str = "Qwen/Qwen3-4B-Instruct-2507"
    rank: int = 128
    """LoRA on all linear layers, with an alpha of twice this."""
    batch_size: int = 8
    """Outcomes in one step of either stage."""
    epochs: float = 2
    learning_rate: float = 1e-4
    grpo_steps: int = 200
    grpo_learning_rate: float = 5e-6
    generations: int = 8
    """Answers that GRPO compares for one outcome."""
    seed: int = 0
