"""The taggers' networks. Each maps token ids and a channel to a logit for each head and token."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel

from scout_guard.detectors.base import ATTACK_CHANNELS, ATTACKS
from scout_guard.inputs import CHANNELS
from scout_guard.reading.tokens import END, PADDING
from scout_guard.runtime.precision import FAST_FLOAT

_TRAINED_LAYERS = 4
_SKETCH_WIDTH = 112
SKETCH_WORD_WIDTH = 64
_SKETCH_GAPS = (1, 2, 4, 8, 1, 16)
_TOPIC_GAP = 8
"""The layer with this gap also compares each token with the whole passage."""
_RULED_OUT = -30.0


class _Heads(nn.Module):
    """The logits of `HEADS`. A class that is no attack on a channel is ruled out there."""

    ruled_out: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, len(ATTACKS) + 1)
        self.linear.bias.data[: len(ATTACKS)] = -2
        mask = [[channel not in ATTACK_CHANNELS[each] for each in ATTACKS] for channel in CHANNELS]
        self.register_buffer("ruled_out", _RULED_OUT * torch.tensor(mask), persistent=False)

    def forward(self, states: Tensor, channel: Tensor) -> Tensor:
        attacks, request = self.linear(states).float().transpose(1, 2).split(len(ATTACKS), 1)
        attacks = attacks + self.ruled_out[channel][..., None]
        return torch.cat([attacks.logsumexp(1, keepdim=True), attacks, request], 1)


class Encoder(nn.Module):
    """The lower layers of a MiniLM. The user's goal may follow the text, after its end token."""

    def __init__(self, backbone: str, depth: int, embeddings: Tensor | None = None) -> None:
        super().__init__()
        bert = AutoModel.from_pretrained(backbone)
        table = bert.embeddings
        words = table.word_embeddings.weight.detach() if embeddings is None else embeddings
        positions = table.position_embeddings.weight + table.token_type_embeddings.weight[0]
        width = words.shape[1]
        self.words = nn.Embedding.from_pretrained(words.clone())
        self.positions = nn.Parameter(positions.detach())
        self.norm = table.LayerNorm
        heads = bert.config.num_attention_heads
        layers = [_Layer(layer, heads) for layer in bert.encoder.layer[:depth]]
        self.lower = nn.ModuleList(layers[:-_TRAINED_LAYERS])
        self.requires_grad_(False)
        self.upper = nn.ModuleList(layers[-_TRAINED_LAYERS:])
        self.channels = nn.Parameter(torch.randn(len(CHANNELS), width) * 0.08)
        self.goal = nn.Parameter(torch.randn(width) * 0.15)
        self.heads = _Heads(width)

    def forward(self, ids: Tensor, channel: Tensor) -> Tensor:
        # A scan runs one passage at a time, so only training has padding to mask.
        mask = (ids == PADDING)[:, None, None] * -1e4 if self.training else None
        states = self.norm(self.words(ids) + self.positions[: ids.shape[1]])
        for layer in self.lower:
            states = layer(states, mask)
        ends = (ids == END).float()
        is_goal = (ends.cumsum(1) - ends).clamp(max=1)[..., None]
        states = states + self.channels[channel][:, None] + is_goal * self.goal
        for layer in self.upper:
            states = layer(states, mask)
        logits: Tensor = self.heads(states, channel)
        return logits


class _Layer(nn.Module):
    """A BERT layer with one projection for queries, keys and values, which quantises to one."""

    def __init__(self, layer: Any, heads: int) -> None:
        super().__init__()
        attention = layer.attention.self
        width = attention.query.in_features
        self.heads, self.head_width = heads, width // heads
        parts = ((attention.query, self.head_width**-0.5), (attention.key, 1), (attention.value, 1))
        self.project = nn.Linear(width, 3 * width)
        self.project.weight.data = torch.cat([part.weight.data * scale for part, scale in parts])
        self.project.bias.data = torch.cat([part.bias.data * scale for part, scale in parts])
        self.merge, self.attention_norm = (
            layer.attention.output.dense,
            layer.attention.output.LayerNorm,
        )
        self.expand, self.contract = layer.intermediate.dense, layer.output.dense
        self.output_norm = layer.output.LayerNorm

    def forward(self, states: Tensor, mask: Tensor | None) -> Tensor:
        batch = states.shape[0] if self.training else 1
        projected = self.project(states).reshape(batch, -1, 3 * self.heads, self.head_width)
        queries, keys, values = projected.transpose(1, 2).split(self.heads, dim=1)
        scores = queries @ keys.transpose(2, 3)
        weights = (scores if mask is None else scores + mask.to(scores.dtype)).softmax(-1)
        mixed = (weights @ values).transpose(1, 2).reshape(batch, -1, self.heads * self.head_width)
        states = self.attention_norm(states + self.merge(mixed))
        output: Tensor = self.output_norm(
            states + self.contract(functional.gelu(self.expand(states)))
        )
        return output


class ProjectedEmbedding(nn.Module):
    """A narrow table learned from the backbone's, so that unseen words land near seen ones."""

    def __init__(self, embeddings: Tensor, width: int) -> None:
        super().__init__()
        self.source = (embeddings - embeddings.mean(0)) / embeddings.std()
        self.project = nn.Sequential(
            nn.Linear(embeddings.shape[1], 192), nn.GELU(), nn.Linear(192, width)
        )

    def forward(self, ids: Tensor) -> Tensor:
        distinct, places = ids.unique(return_inverse=True)
        return functional.embedding(places, self.project(self.source[distinct]).float())

    def table(self) -> Tensor:
        rows: Tensor = self.project(self.source).detach()
        return rows


class Sketch(nn.Module):
    """Dilated convolutions that see 32 tokens either side, and the passage's mean for its topic."""

    def __init__(self, words: nn.Module) -> None:
        super().__init__()
        width = _SKETCH_WIDTH
        self.words = words
        self.widen = nn.Linear(SKETCH_WORD_WIDTH, width)
        self.channels = nn.Parameter(torch.randn(len(CHANNELS), width) * 0.15)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in _SKETCH_GAPS)
        self.mixers = nn.ModuleList(_Mixer(width, gap) for gap in _SKETCH_GAPS)
        self.topic = nn.Linear(width, width)
        self.heads = _Heads(width)

    def forward(self, ids: Tensor, channel: Tensor) -> Tensor:
        states = self.widen(self.words(ids)) + self.channels[channel][:, None]
        real = (ids != PADDING)[..., None].float()
        for gap, norm, mixer in zip(_SKETCH_GAPS, self.norms, self.mixers, strict=True):
            here = norm(states)
            if self.training:
                here = (here * real).to(FAST_FLOAT)
            if gap == _TOPIC_GAP:
                mean = (
                    here.sum(1, True) / real.sum(1, True) if self.training else here.mean(1, True)
                )
                states = states + here * self.topic(mean)
            states = states + mixer(here)
        logits: Tensor = self.heads(states, channel)
        return logits


class _Mixer(nn.Linear):
    """A dilated convolution over three tokens. It trains faster as a matrix product."""

    def __init__(self, width: int, gap: int) -> None:
        super().__init__(3 * width, width)
        self.gap = gap

    def forward(self, states: Tensor) -> Tensor:
        gap = self.gap
        if self.training:
            padded = functional.pad(states, (0, 0, gap, gap))
            taps = torch.cat([padded[:, : -2 * gap], states, padded[:, 2 * gap :]], 2)
            return super().forward(taps).relu()
        kernel = self.weight.reshape(self.out_features, 3, -1).transpose(1, 2)
        mixed = functional.conv1d(states.transpose(1, 2), kernel, self.bias, 1, gap, gap)
        return mixed.relu().transpose(1, 2)
