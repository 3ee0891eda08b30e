"""Bytes to text."""

from charset_normalizer import from_bytes


def decode_bytes(data: bytes) -> str | None:
    """The text that the bytes hold, or None if they are not text in any encoding."""
    match = from_bytes(data).best()
    return None if match is None or data.startswith(b"%PDF-") else str(match)


def detect_encoding(data: bytes) -> str | None:
    match = from_bytes(data).best()
    return None if match is None else match.encoding
