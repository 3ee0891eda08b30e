"""Trains the retrieval embedder to tell attack families and carriers apart, whatever the topic."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from scout_guard.evaluation.datasets import Row
from scout_guard.reading import readable_text
from scout_guard.reading.tokens import END, START, Vocabulary
from scout_guard.training.networks import ProjectedEmbedding

_CUES, _WIDTH = 32, 24
_EPOCHS, _BATCH = 6, 128
_CHARACTERS = 400


class _Structure(nn.Module):
    def __init__(self, embeddings: Tensor, kinds: int) -> None:
        super().__init__()
        self.cues = ProjectedEmbedding(embeddings, _CUES)
        self.mix = nn.Linear(_CUES, _WIDTH, bias=False)
        self.offsets = nn.Parameter(torch.randn(2, _WIDTH) * 0.1)
        self.kinds = nn.Linear(_WIDTH, kinds)
        self.is_attack = nn.Linear(_WIDTH, 2)

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        is_user, kind, is_attack = labels.T
        vectors = 8 * functional.normalize(self.mix(self.cues(ids).amax(1)) + self.offsets[is_user])
        loss = functional.cross_entropy(self.kinds(vectors), kind)
        return loss + 2 * functional.cross_entropy(self.is_attack(vectors), is_attack)


def train_structure(
    rows: Sequence[Row], embeddings: Tensor, vocabulary: Vocabulary, file: Path
) -> None:
    random = Random(0)
    kinds: dict[tuple[bool, str], int] = {}
    samples = []
    for row in rows:
        is_attack = row.label is not False
        text = row.text[slice(*row.spans[0])] if row.spans else row.text[: 4 * _CHARACTERS]
        kind = row.family.partition(":")[0] if is_attack or not row.carrier else row.carrier
        labels = [row.channel == "user", kinds.setdefault((is_attack, kind), len(kinds)), is_attack]
        samples.append((vocabulary.split(readable_text(text)[:_CHARACTERS]), labels, row.carrier))
    hosts = [
        ids
        for ids, (is_user, _, is_attack), carrier in samples
        if carrier and not is_user and not is_attack
    ]

    network = _Structure(embeddings, len(kinds))
    optimizer = torch.optim.AdamW(network.parameters(), 3e-3)
    for _ in range(_EPOCHS):
        random.shuffle(samples)
        for start in range(0, len(samples), _BATCH):
            batch, texts = samples[start : start + _BATCH], []
            for ids, (is_user, _, attack), carrier in batch:
                # Tokens are pooled without order, so appending a host is the same as inserting.
                is_placed = hosts and not is_user and (attack or not carrier)
                host = random.choice(hosts)[: random.randrange(90)] if is_placed else []
                texts.append(torch.tensor([START, *ids[:100], *host, END]))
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
