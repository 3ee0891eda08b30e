"""Text to token ids, for the shipped models."""

from functools import cache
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


class Vocabulary:
    """Nothing is truncated, and no text can forge a special token."""

    def __init__(self, file: Path) -> None:
        tokenizer: Any = tokenizers.Tokenizer.from_file(str(file))
        # tokenizers 1 is much faster, but transformers still holds its users to 0.x.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._known: WeakKeyDictionary[Passage, TokenIds] = WeakKeyDictionary()
        self._width = cache(self._characters_in)

    def split(self, text: str) -> list[int]:
        # Line breaks show where a text was put in, and the tokenizers would drop them.
        ids = self._ids(text := text.replace("\n", " ¶ "))
        if UNKNOWN in ids:
            # One unknown character, such as an emoji, would hide the whole word that it touches.
            unknown = (c for c in set(text) if not c.isascii() and UNKNOWN in self._ids(f"a{c}"))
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
        codes = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)
        places = np.append(np.flatnonzero(codes != _SPACE), len(text))
        counts = np.cumsum([0, 0, *map(self._width, ids[1:-1].tolist())])
        # Normalising can change the number of characters a little, as when Hangul is decomposed.
        starts: NDArray[np.intp] = places[counts * (len(places) - 1) // max(1, counts[-1])]
        return starts

    def spelling(self, token: int) -> str:
        return str(self._tokenizer.id_to_token(token))

    def _characters_in(self, token: int) -> int:
        return 1 if token == UNKNOWN else len(self.spelling(token).removeprefix("##").lstrip("▁"))

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
