"""Vectors for retrieval."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from scout_guard.detectors.shipped import Models
from scout_guard.errors import requires_extra
from scout_guard.inputs import Passage
from scout_guard.routing.anchors import Vectors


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
            self._offsets = dict(zip(("data", "user"), weights["offsets"], strict=True))

    def embed(self, passages: Sequence[Passage]) -> Vectors:
        vectors = np.empty((len(passages), self._mix.shape[1]), np.float32)
        for vector, passage in zip(vectors, passages, strict=True):
            cues = self._cues.take(self._vocabulary.encode(passage), axis=0).max(axis=0)
            vector[:] = cues @ self._mix + self._offsets[passage.channel]
            vector /= (vector @ vector) ** 0.5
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
