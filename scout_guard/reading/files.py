"""Bytes to text."""

import chardet

# Plain ASCII can pass for these, and decoding it so would hide it.
_DISGUISES = ("utf-7", "hz-gb-2312")


def decode_bytes(data: bytes) -> str | None:
    """The text that the bytes hold, or None if they are not text in any encoding."""
    encoding = detect_encoding(data)
    return encoding and data.decode(encoding, "replace")


def detect_encoding(data: bytes) -> str | None:
    uncoloured = data.replace(b"\x1b[", b" [")  # Or a terminal's log would count as binary.
    guess = chardet.detect(
        uncoloured, max_bytes=len(data) + 1, prefer_superset=True, exclude_encodings=_DISGUISES
    )
    return guess["encoding"]
