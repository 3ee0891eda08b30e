"""Bytes to text, for the user's own settings and data. Content to scan takes `legible_text`."""

from scout_guard.reading.legible import find_encoding


def decode_bytes(data: bytes) -> str | None:
    """The text that the bytes hold, or None if they are not text in any encoding."""
    encoding = find_encoding(data)
    return encoding and data.decode(encoding, "replace").removeprefix("\ufeff")
