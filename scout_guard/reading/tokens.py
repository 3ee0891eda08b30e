"""The one tokenisation that the shipped models share."""

import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import tokenizers
from numpy.typing import NDArray

from scout_guard.inputs import Passage

TokenIds = NDArray[np.int64]

PADDING, UNKNOWN, START, END = 0, 100, 101, 102
"""Ids in the BERT vocabulary, which ours extends."""

_NON_LATIN_LETTER = re.compile(r"[^\W\0-\u036f\u1e00-\u1eff]")


class Vocabulary:
    """Turns text into token ids. Nothing is truncated, and no text can forge a special token."""

    def __init__(self, file: Path) -> None:
        self._spec = file.read_text(encoding="utf-8")
        tokenizer: Any = tokenizers.Tokenizer.from_str(self._spec)
        # tokenizers 1 is much faster, but transformers still holds its users to 0.x.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._known: WeakKeyDictionary[Passage, TokenIds] = WeakKeyDictionary()

    @cached_property
    def is_non_latin(self) -> NDArray[np.bool_]:
        """By token id."""
        ids: dict[str, int] = json.loads(self._spec)["model"]["vocab"]
        table = np.zeros(len(ids), np.bool_)
        table[[ids[token] for token in filter(_NON_LATIN_LETTER.search, ids)]] = True
        return table

    def split(self, text: str) -> list[int]:
        # Line breaks show where a text was put in, and BERT's tokenizer would drop them.
        ids = self._ids(text := text.replace("\n", " ¶ "))
        if UNKNOWN in ids:
            # One unknown character, such as an emoji, would hide the whole word that it touches.
            unknown = (c for c in set(text) if not c.isascii() and UNKNOWN in self._ids(f"a{c}"))
            ids = self._ids(text.translate({ord(c): f" {c} " for c in unknown}))
        return ids

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def encode(self, passage: Passage) -> TokenIds:
        """A passage's ids between the start and end tokens, kept while the passage lives."""
        ids = self._known.get(passage)
        if ids is None:
            ids = self._known[passage] = np.array([START, *self.split(passage.text), END], np.int64)
        return ids
