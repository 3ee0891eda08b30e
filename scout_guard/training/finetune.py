"""Fine-tunes a Hugging Face model as a classifier of passages."""

import logging
from pathlib import Path
from random import Random

import torch
from torch.nn import functional
from transformers import get_linear_schedule_with_warmup

from scout_guard.detectors.backbones import size_of
from scout_guard.detectors.classifier import ATTACK_INDICES, LABELS, Network
from scout_guard.runtime.precision import HAS_BFLOAT16
from scout_guard.training.passages import LabelledPassages

_EPOCHS = 2
_BATCH = 16
_LEARNING_RATE = 5e-5
_WARM_UP = 0.06

_log = logging.getLogger(__name__)


def fine_tune(backbone: str, examples: LabelledPassages, folder: Path, device: str | None) -> None:
    """Trains the score that the detector uses, so a passage too long for the model is not cut."""
    torch.manual_seed(0)
    network = Network(
        backbone,
        device,
        dtype=torch.float32,
        id2label=dict(enumerate(LABELS)),
        label2id={label: index for index, label in enumerate(LABELS)},
        problem_type="single_label_classification",
        ignore_mismatched_sizes=True,
    )
    model = network.model.train()
    pairs = list(zip(examples.passages, examples.labels.tolist(), strict=True))
    pairs.sort(key=lambda pair: size_of(pair[0]))
    batches = [pairs[start : start + _BATCH] for start in range(0, len(pairs), _BATCH)]
    steps = _EPOCHS * len(batches)
    optimizer = torch.optim.AdamW(model.parameters(), _LEARNING_RATE, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, round(_WARM_UP * steps), steps)
    for epoch in range(_EPOCHS):
        Random(epoch).shuffle(batches)
        total = 0.0
        for batch in batches:
            passages, labels = zip(*batch, strict=True)
            with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16):
                odds = network.log_odds(passages, ATTACK_INDICES, with_channel=True)
            loss = functional.binary_cross_entropy_with_logits(odds, odds.new_tensor(labels))
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            total += loss.item()
        _log.info("epoch %d of %d, loss %.3f", epoch + 1, _EPOCHS, total / len(batches))
    model.save_pretrained(folder)
    network.tokenizer.save_pretrained(folder)
