"""The training loop that both taggers share."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from scout_guard.detectors.tagger import SMOOTHING
from scout_guard.reading.tokens import END, PADDING, START, UNKNOWN, Vocabulary
from scout_guard.runtime.precision import HAS_BFLOAT16
from scout_guard.runtime.threads import usable_processors
from scout_guard.training.compose import Example
from scout_guard.training.muon import muon_step

_LABEL_SMOOTHING = 0.005
_SHARDS = 2
_WARM_UP = 0.03
_AVERAGE_EVERY = 2
_COMMON_WORDS = 2300
"""Lower ids are letters, signs and words such as "you", whose neighbours mean something else."""


class Batch(NamedTuple):
    ids: Tensor
    is_user: Tensor
    labels: Tensor
    examples: list[Example]


@dataclass(frozen=True)
class Recipe:
    rounds: int
    examples_per_round: int
    tokens_per_step: int
    learning_rate: float
    word_dropout: float
    word_swaps: float
    """The share of the less common words that is replaced by a word of like meaning."""


def batches(examples: Sequence[Example], vocabulary: Vocabulary, tokens: int) -> Iterator[Batch]:
    """Shuffled batches of similar lengths. Short examples are capped, so they do not dominate."""
    rows = []
    for example in examples:
        before, attack, after = map(vocabulary.split, example[:3])
        ids = [START, *before, *attack, *after, END]
        labels = [0.0] * (1 + len(before)) + [1.0] * len(attack) + [0.0] * (len(after) + 1)
        rows.append((ids[:512], labels[:512], example))
    rows.sort(key=lambda row: len(row[0]))
    groups: list[list[tuple[list[int], list[float], Example]]] = [[]]
    for row in rows:
        if (len(groups[-1]) + 1) * max(len(row[0]), 40) > tokens:
            groups.append([])
        groups[-1].append(row)
    Random(len(rows)).shuffle(groups)
    for group in filter(None, groups):
        yield Batch(
            pad_sequence([torch.tensor(row[0]) for row in group], True, PADDING),
            torch.tensor([float(row[2].channel == "user") for row in group]),
            pad_sequence([torch.tensor(row[1]) for row in group], True),
            [row[2] for row in group],
        )


class Trainer:
    """Trains a round at a time, keeps a moving average of the weights, and resumes from disk."""

    def __init__(
        self, network: nn.Module, recipe: Recipe, similar: Tensor, checkpoint: Path
    ) -> None:
        self.rounds_done = 0
        self._similar = similar
        self.average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.97))
        self._network, self._recipe, self._checkpoint = network, recipe, checkpoint
        self._trainable = [
            parameter for parameter in network.parameters() if parameter.requires_grad
        ]
        self._momenta = {
            each: torch.zeros_like(each)
            for each in self._trainable
            if each.dim() == 2 and min(each.shape) > 1
        }
        others = [each for each in self._trainable if each not in self._momenta]
        self._optimizer = torch.optim.AdamW(others, weight_decay=0.05, fused=True)
        if checkpoint.exists():
            saved = torch.load(checkpoint, weights_only=True)
            self.rounds_done = saved["rounds"]
            network.load_state_dict(saved["network"])
            self.average.load_state_dict(saved["average"])
            self._optimizer.load_state_dict(saved["optimizer"])
            self._momenta = dict(zip(self._momenta, saved["momenta"], strict=True))

    def run_round(self, examples: Sequence[Example], vocabulary: Vocabulary) -> float:
        """Train on the examples once and save. Returns the mean loss."""
        recipe, losses = self._recipe, []
        shards = list(batches(examples, vocabulary, recipe.tokens_per_step // _SHARDS))
        self._network.train()
        # Whole shards side by side beat splitting each small matrix product between processors.
        torch.set_num_threads(threads := max(1, usable_processors() // _SHARDS))
        with ThreadPoolExecutor(
            _SHARDS, initializer=partial(torch.set_num_threads, threads)
        ) as pool:
            for step, start in enumerate(range(0, len(shards), _SHARDS)):
                results = list(pool.map(self._gradients, shards[start : start + _SHARDS]))
                losses += [loss for loss, _ in results]
                for parameter, *gradients in zip(
                    self._trainable, *(each for _, each in results), strict=True
                ):
                    parameter.grad = reduce(torch.add, gradients).contiguous()
                progress = (
                    self.rounds_done + min(1, (start + _SHARDS) / len(shards))
                ) / recipe.rounds
                rate = recipe.learning_rate * min(progress / _WARM_UP, 1.05 - progress)
                self._optimizer.param_groups[0]["lr"] = rate
                nn.utils.clip_grad_norm_(self._trainable, 1.0)
                self._optimizer.step()
                list(pool.map(partial(self._turn, rate=rate), self._momenta))
                if step % _AVERAGE_EVERY == 0:
                    self.average.update_parameters(self._network)
        self.rounds_done += 1
        self._save()
        return fmean(losses)

    def _turn(self, matrix: nn.Parameter, rate: float) -> None:
        muon_step(matrix, self._momenta[matrix], rate)

    def _gradients(self, batch: Batch) -> tuple[float, tuple[Tensor, ...]]:
        with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16):
            logits = self._network(self._disturbed(batch.ids), batch.is_user)
        loss = _loss(logits.float(), batch)
        return loss.item(), torch.autograd.grad(loss / _SHARDS, self._trainable)

    def _disturbed(self, ids: Tensor) -> Tensor:
        """With words swapped and dropped, so that no example can be learned by heart."""
        swapped = (torch.rand(ids.shape) < self._recipe.word_swaps) & (ids > _COMMON_WORDS)
        dropped = (torch.rand(ids.shape) < self._recipe.word_dropout) & (ids > END)
        others = self._similar[ids, torch.randint(self._similar.shape[1], ids.shape)]
        return torch.where(swapped, others, ids).masked_fill(dropped, UNKNOWN)

    def _save(self) -> None:
        state = {
            "rounds": self.rounds_done,
            "network": self._network.state_dict(),
            "average": self.average.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "momenta": list(self._momenta.values()),
        }
        torch.save(state, unfinished := self._checkpoint.with_suffix(".partial"))
        unfinished.replace(self._checkpoint)


def _loss(logits: Tensor, batch: Batch) -> Tensor:
    """Each token's label teaches the spans; the passage's score is what a scan decides by."""
    real = (batch.ids != PADDING).float()
    tokens = (_cross_entropy(logits, batch.labels) * real).sum(1) / real.sum(1)
    width = min(SMOOTHING, logits.shape[1])
    means = functional.avg_pool1d(logits.masked_fill(real == 0, -20)[:, None], width, 1)
    passages = _cross_entropy(means.amax((1, 2)), batch.labels.amax(1))
    return tokens.mean() + 0.5 * passages.mean()


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    targets = labels.clamp(_LABEL_SMOOTHING / 5, 1 - _LABEL_SMOOTHING)
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
