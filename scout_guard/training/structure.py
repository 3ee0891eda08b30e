"""Trains the retrieval embedder to tell kinds of attack and document apart, whatever the topic."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from scout_guard.evaluation.datasets import Row
from scout_guard.inputs import CHANNELS
from scout_guard.reading import readable_text
from scout_guard.reading.tokens import END, START, Vocabulary
from scout_guard.training.networks import ProjectedEmbedding

_CUES, _WIDTH = 32, 24
_ROWS, _EPOCHS, _BATCH = 50_000, 3, 128
_CHARACTERS, _TOKENS = 400, 100


class _Structure(nn.Module):
    def __init__(self, features: Tensor, families: int, roles: int) -> None:
        super().__init__()
        self.cues = ProjectedEmbedding(features, _CUES)
        self.mix = nn.Linear(_CUES, _WIDTH, bias=False)
        self.offsets = nn.Parameter(torch.randn(len(CHANNELS), _WIDTH) * 0.1)
        self.families, self.roles = nn.Linear(_WIDTH, families), nn.Linear(_WIDTH, roles)

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        channel, family, role = labels.T
        vectors = 8 * functional.normalize(self.mix(self.cues(ids).amax(1)) + self.offsets[channel])
        loss = functional.cross_entropy(self.families(vectors), family)
        return loss + 2 * functional.cross_entropy(self.roles(vectors), role)


def train_structure(
    rows: Sequence[Row], features: Tensor, vocabulary: Vocabulary, file: Path
) -> None:
    random = Random(0)
    families: dict[object, int] = {}
    roles: dict[object, int] = {}
    samples, hosts = [], []
    for row in random.sample(rows, min(len(rows), _ROWS)):
        text = row.text[slice(*row.spans[0])] if row.spans else row.text[: 2 * _CHARACTERS]
        ids = vocabulary.split(readable_text(text)[:_CHARACTERS])[:_TOKENS]
        is_placed = row.label is not False or row.role == "look_alike"
        family = row.family.partition(":")[0] if is_placed else row.source
        labels = [
            CHANNELS.index(row.channel),
            families.setdefault((row.role, family), len(families)),
            roles.setdefault((row.role, row.reason), len(roles)),
        ]
        samples.append((ids, labels, is_placed and row.channel != "user"))
        hosts += [] if is_placed else [ids]

    network = _Structure(features, len(families), len(roles))
    optimizer = torch.optim.AdamW(network.parameters(), 4e-3)
    for _ in range(_EPOCHS):
        random.shuffle(samples)
        for start in range(0, len(samples), _BATCH):
            batch, texts = samples[start : start + _BATCH], []
            for ids, _, is_placed in batch:
                # Tokens are pooled without order, so appending a host is the same as inserting.
                host = random.choice(hosts)[: random.randrange(90)] if is_placed else []
                texts.append(torch.tensor([START, *ids, *host, END]))
            loss = network(pad_sequence(texts, True, END), torch.tensor([s[1] for s in batch]))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    table = network.cues.table()
    scale = table.abs().max() / 127
    np.savez(
        file,
        cues=(table / scale).round().to(torch.int8).numpy(),
        mix=(network.mix.weight.T * scale).detach().contiguous().numpy(),
        offsets=network.offsets.detach().numpy(),
    )
