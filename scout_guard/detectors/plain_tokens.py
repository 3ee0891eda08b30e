"""Tokenises scanned text for a Hugging Face model."""

from collections.abc import Sequence
from typing import Any

from scout_guard.errors import ConfigurationError

_OVERLAP = 0.2


class PlainTokens:
    """Nothing is truncated, and no text can forge a control token."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        # `split_special_tokens` misses added tokens that are not marked special, such as
        # <tool_call>, and those that a Unigram model also has as pieces. They are spelled out.
        self._spellings = {
            token_id: [part for letter in token.content for part in self._split(letter)]
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if token_id != tokenizer.unk_token_id
        }
        framed, bare = tokenizer.encode("a"), self._split("a")
        start = framed.index(bare[0])
        self.opening: list[int] = framed[:start]
        self.closing: list[int] = framed[start + len(bare) :]

    def encode(self, text: str) -> list[int]:
        return [part for each in self._split(text) for part in self._spellings.get(each, [each])]

    def pieces(self, text: str, limit: int, lead: Sequence[int] = ()) -> list[list[int]]:
        """Overlapping model inputs of one length, at most `limit`, that hold every token."""
        ids = self.encode(text)
        room = limit - len(self.opening) - len(lead) - len(self.closing)
        if room < 1:
            raise ConfigurationError(f"a limit of {limit} tokens leaves no room for text")
        last = max(0, len(ids) - room)
        return [
            [*self.opening, *lead, *ids[start : start + room], *self.closing]
            for start in (*range(0, last, room - int(room * _OVERLAP)), last)
        ]

    def _split(self, text: str) -> list[int]:
        return list(
            self._tokenizer.encode(
                text, add_special_tokens=False, split_special_tokens=True, verbose=False
            )
        )
