"""The training loop that the taggers share."""

import copy
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from scout_guard.inputs import CHANNELS
from scout_guard.reading.tokens import END, UNKNOWN
from scout_guard.runtime.precision import HAS_BFLOAT16
from scout_guard.runtime.threads import usable_processors
from scout_guard.training.batches import Batch, Encoded, batches, tagging_loss
from scout_guard.training.muon import muon_step

_SHARDS = 2
_WARM_UP = 0.02
_AVERAGE_EVERY = 2
_ADAM_RATE = 2
"""Heads, biases and norms learn this much faster than the matrices."""
_COOL_DOWN = 0.6
"""The last share of training, over which the rate falls."""


@dataclass(frozen=True)
class Recipe:
    examples_per_round: int
    tokens_per_step: int
    learning_rate: float
    word_dropout: float
    word_swaps: float
    """The share of the less common words that is replaced by a word of like meaning."""
    share_of_start: float = 0.0
    """How much of its first weights a matrix keeps in the result. With some of a backbone's, a
    network does better on text unlike its examples (WiSE-FT, arXiv:2109.01903)."""


class Trainer:
    """Trains a round at a time, keeps a moving average of the weights, and resumes from disk."""

    def __init__(
        self, network: nn.Module, recipe: Recipe, similar: Tensor, checkpoint: Path
    ) -> None:
        self.rounds_done = 0
        self._similar = similar
        self._average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.92))
        self._network, self._recipe, self._checkpoint = network, recipe, checkpoint
        self._trainable = [
            parameter for parameter in network.parameters() if parameter.requires_grad
        ]
        self._momenta = {
            each: torch.zeros_like(each)
            for each in self._trainable
            if each.dim() == 2 and min(each.shape) > len(CHANNELS)
        }
        others = [each for each in self._trainable if each not in self._momenta]
        self._optimizer = torch.optim.AdamW(others, weight_decay=0.05, fused=True)
        self._start = {
            name: each.detach().clone()
            for name, each in network.named_parameters()
            if each in self._momenta
        }
        if checkpoint.exists():
            saved = torch.load(checkpoint, weights_only=True)
            self.rounds_done = saved["rounds"]
            network.load_state_dict(saved["network"])
            self._average.load_state_dict(saved["average"])
            self._optimizer.load_state_dict(saved["optimizer"])
            self._momenta = dict(zip(self._momenta, saved["momenta"], strict=True))

    def run_round(self, examples: Sequence[Encoded], rounds: int) -> float:
        """Train on the examples once, as the next of so many rounds. Returns the mean loss."""
        recipe, losses = self._recipe, []
        shards = list(batches(examples, recipe.tokens_per_step // _SHARDS))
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
                progress = (self.rounds_done + min(1, (start + _SHARDS) / len(shards))) / rounds
                rate = recipe.learning_rate * min(
                    progress / _WARM_UP, 1, (1.02 - progress) / _COOL_DOWN
                )
                self._optimizer.param_groups[0]["lr"] = _ADAM_RATE * rate
                nn.utils.clip_grad_norm_(self._trainable, 1.0)
                self._optimizer.step()
                list(pool.map(partial(self._turn, rate=rate), self._momenta))
                if step % _AVERAGE_EVERY == 0:
                    self._average.update_parameters(self._network)
        self.rounds_done += 1
        return fmean(losses)

    def result(self) -> nn.Module:
        """A copy of the averaged network, drawn back towards its start."""
        network: nn.Module = copy.deepcopy(self._average.module)
        for name, start in self._start.items():
            network.get_parameter(name).data.lerp_(start, self._recipe.share_of_start)
        return network

    def _turn(self, matrix: nn.Parameter, rate: float) -> None:
        muon_step(matrix, self._momenta[matrix], rate)

    def _gradients(self, batch: Batch) -> tuple[float, tuple[Tensor, ...]]:
        with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16):
            logits = self._network(self._disturbed(batch.ids), batch.channels)
        loss = tagging_loss(logits, batch)
        return loss.item(), torch.autograd.grad(loss / _SHARDS, self._trainable)

    def _disturbed(self, ids: Tensor) -> Tensor:
        """With words swapped and dropped, so that no example can be learned by heart."""
        swapped = torch.rand(ids.shape) < self._recipe.word_swaps
        dropped = (torch.rand(ids.shape) < self._recipe.word_dropout) & (ids > END)
        others = self._similar[ids, torch.randint(self._similar.shape[1], ids.shape)]
        return torch.where(swapped, others, ids).masked_fill(dropped, UNKNOWN)

    def save(self) -> None:
        state = {
            "rounds": self.rounds_done,
            "network": self._network.state_dict(),
            "average": self._average.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "momenta": list(self._momenta.values()),
        }
        torch.save(state, unfinished := self._checkpoint.with_suffix(".partial"))
        unfinished.replace(self._checkpoint)
