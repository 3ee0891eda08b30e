"""Vectors for retrieval."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from scout_guard.detectors.shipped import Models
from scout_guard.errors import requires_extra
from scout_guard.inputs import CHANNELS, Passage
from scout_guard.routing.arrays import Vectors


class Embedder(Protocol):
    version: str
    """Names the embedder and its weights."""

    def embed(self, passages: Sequence[Passage]) -> Vectors:
        """One unit vector a passage."""
        ...


class StructureEmbedder:
    """The strongest cue of each kind among a passage's tokens, trained to tell attack types and
    carriers apart and not topics. It costs one table look-up a token."""

    def __init__(self, models: Models) -> None:
        self.version = f"structure/{models.checksums['structure.npz'][:12]}"
        self._vocabulary = models.vocabulary
        with np.load(models.folder / "structure.npz") as weights:
            self._cues, self._mix = weights["cues"], weights["mix"]
            offsets = weights["offsets"]
        if len(offsets) == 2:  # Such models tell only the user's text from all other.
            offsets = [offsets[int(channel == "user")] for channel in CHANNELS]
        self._offsets = np.array(offsets, np.float32)

    def embed(self, passages: Sequence[Passage]) -> Vectors:
        cues = np.array(
            [self._cues.take(self._vocabulary.encode(each), axis=0).max(0) for each in passages]
        )
        offsets = self._offsets[[CHANNELS.index(each.channel) for each in passages]]
        vectors: Vectors = np.matmul(cues[:, None], self._mix)[:, 0] + offsets
        vectors /= np.sqrt(np.square(vectors).sum(1, keepdims=True))
        return vectors


class SentenceEmbedder:
    """Any sentence-transformers model, as in the paper. Needs the `models` extra."""

    def __init__(self, model: str) -> None:
        with requires_extra("models"):
            from sentence_transformers import SentenceTransformer
        self.version = model
        self._model = SentenceTransformer(model)

    def embed(self, passages: Sequence[Passage]) -> Vectors:
        texts = [passage.text for passage in passages]
        return np.asarray(self._model.encode(texts, normalize_embeddings=True), np.float32)
