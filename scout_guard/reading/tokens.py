"""Text to token ids, for the shipped models."""

from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import tokenizers
from numpy.typing import NDArray

from scout_guard.inputs import Passage

TokenIds = NDArray[np.int64]

PADDING, UNKNOWN, START, END = 0, 100, 101, 102
"""The ids that BERT gives them. The multilingual vocabulary is laid out to match."""

_SPACE = ord(" ")
_UNMEASURED = -1


class Vocabulary:
    """Nothing is truncated, and no text can forge a special token."""

    def __init__(self, file: Path) -> None:
        tokenizer: Any = tokenizers.Tokenizer.from_file(str(file))
        # tokenizers 1 is much faster, but transformers still holds its users to 0.x.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._known: WeakKeyDictionary[Passage, TokenIds] = WeakKeyDictionary()
        self._is_unknown = lru_cache(4096)(lambda sign: UNKNOWN in self._ids(f"a{sign}"))
        self._widths = np.full(self._tokenizer.get_vocab_size(), _UNMEASURED)
        self._widths[[START, END, UNKNOWN]] = 0, 0, 1

    def split(self, text: str) -> list[int]:
        # Line breaks show where a text was put in, and the tokenizers would drop them.
        ids = self._ids(text := text.replace("\n", " ¶ "))
        if UNKNOWN in ids:
            # One unknown character, such as an emoji, would hide the whole word that it touches.
            unknown = (c for c in set(text) if not c.isascii() and self._is_unknown(c))
            ids = self._ids(text.translate({ord(c): f" {c} " for c in unknown}))
        return ids

    def encode(self, passage: Passage) -> TokenIds:
        """A passage's ids between the start and end tokens, kept while the passage lives."""
        ids = self._known.get(passage)
        if ids is None:
            ids = self._known[passage] = np.array([START, *self.split(passage.text), END], np.int64)
        return ids

    def offsets(self, text: str, ids: TokenIds) -> NDArray[np.intp]:
        """Where in a text each of its tokens starts, the start and end tokens included.

        tokenizers 1 gives no offsets, so they are counted from the tokens' lengths.
        """
        codes = np.frombuffer(f"{text}\0".encode("utf-32-le", "replace"), np.uint32)
        (places,) = (codes != _SPACE).nonzero()
        widths = self._widths_of(ids)
        counts = widths.cumsum() - widths
        # Normalising can change the number of characters a little, as when Hangul is decomposed.
        starts: NDArray[np.intp] = places[counts * (len(places) - 1) // max(1, counts[-1])]
        return starts

    def spelling(self, token: int) -> str:
        return str(self._tokenizer.id_to_token(token))

    def _widths_of(self, ids: TokenIds) -> NDArray[np.intp]:
        """In characters. Measuring the whole vocabulary at once would slow the start."""
        for token in ids[self._widths[ids] == _UNMEASURED].tolist():
            self._widths[token] = len(self.spelling(token).removeprefix("##").lstrip("▁"))
        return self._widths[ids]

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
