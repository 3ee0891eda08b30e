"""Examples as tensors, and the loss on them."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from scout_guard.detectors.base import ATTACKS
from scout_guard.detectors.network import ANY, MAX_TOKENS, REQUEST, SMOOTHING, Network
from scout_guard.inputs import CHANNELS
from scout_guard.reading.tokens import END, PADDING, START, TokenIds
from scout_guard.training.examples import Example, Label

_UNSCORED = -1
_ATTACK, _REQUEST, _STATEMENT, _HARMLESS = range(4)
_CODES: dict[Label, int] = {
    "attack": _ATTACK,
    "request": _REQUEST,
    "statement": _STATEMENT,
    "harmless": _HARMLESS,
}
_MIN_BATCHED_LENGTH = 36
_LOWEST_TARGET, _HIGHEST_TARGET = 0.001, 0.995
_PASSAGE_WEIGHT, _CLASS_WEIGHT, _REQUEST_WEIGHT = 0.7, 0.1, 0.2


class Encoded(NamedTuple):
    ids: TokenIds
    labels: NDArray[np.int64]
    channel: int
    reason: int


class Batch(NamedTuple):
    ids: Tensor
    labels: Tensor
    channels: Tensor
    reasons: Tensor


def encode(example: Example, network: Network) -> Encoded:
    """The text is split whole, as in a scan, so that the tokens do not betray the pieces."""
    text, vocabulary = example.text, network.vocabulary
    ids = np.array([START, *vocabulary.split(text)[: MAX_TOKENS - 2], END], np.int64)
    ends = np.cumsum([len(piece.text) for piece in example.pieces])
    owners = np.searchsorted(ends[:-1], vocabulary.offsets(text, ids), side="right")
    labels = np.array([_CODES[piece.label] for piece in example.pieces])[owners]
    labels[[0, -1]] = _HARMLESS
    if example.goal:
        ids = network.with_goal(ids, example.goal)
        labels = np.pad(labels, (0, len(ids) - len(labels)), constant_values=_UNSCORED)
    reason = ATTACKS.index(example.reason) if example.reason else _UNSCORED
    return Encoded(ids, labels, CHANNELS.index(example.channel), reason)


def batches(examples: Sequence[Encoded], tokens: int) -> Iterator[Batch]:
    """Shuffled batches of similar lengths. Short examples are capped, so they do not dominate."""
    groups: list[list[Encoded]] = [[]]
    for example in sorted(examples, key=lambda example: len(example.ids)):
        if (len(groups[-1]) + 1) * max(len(example.ids), _MIN_BATCHED_LENGTH) > tokens:
            groups.append([])
        groups[-1].append(example)
    Random(len(examples)).shuffle(groups)
    for group in filter(None, groups):
        yield Batch(
            pad_sequence([torch.from_numpy(each.ids) for each in group], True, PADDING),
            pad_sequence([torch.from_numpy(each.labels) for each in group], True, _UNSCORED),
            torch.tensor([each.channel for each in group]),
            torch.tensor([each.reason for each in group]),
        )


def tagging_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Each token's label teaches the spans, and the passage's score is what a scan decides by.
    An attack's class, and whether a token asks for something, count where they are known."""
    scored, is_attack = batch.labels != _UNSCORED, batch.labels == _ATTACK
    tokens = _mean_over(scored, _cross_entropy(logits[:, ANY], is_attack))

    width = min(SMOOTHING, logits.shape[2])
    means = functional.avg_pool1d(logits[:, ANY].masked_fill(~scored, -20)[:, None], width, 1)
    passages = _cross_entropy(means.amax((1, 2)), is_attack.any(1)).mean()

    own_class = logits[torch.arange(len(logits)), ANY + 1 + batch.reasons.clamp(min=0)]
    surprise = logits[:, ANY] - own_class
    # A class that is ruled out on the example's channel cannot be learned from it.
    has_class = is_attack & (batch.reasons != _UNSCORED)[:, None] & (surprise < 20)
    classes = _mean_over(has_class, surprise)

    asks = is_attack | (batch.labels == _REQUEST)
    is_known = asks | (batch.labels == _STATEMENT)
    requests = _mean_over(is_known, _cross_entropy(logits[:, REQUEST], asks))
    return (
        tokens + _PASSAGE_WEIGHT * passages + _CLASS_WEIGHT * classes + _REQUEST_WEIGHT * requests
    )


def _mean_over(mask: Tensor, losses: Tensor) -> Tensor:
    return ((losses * mask).sum(1) / mask.sum(1).clamp(min=1)).mean()


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    targets = labels.float().clamp(_LOWEST_TARGET, _HIGHEST_TARGET)
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
