"""Finds the parts in a message's content: a string, or a list of blocks.

One reader serves the block formats of OpenAI, Anthropic, LangChain and MCP. A block that it does
not know is scanned whole.
"""

import binascii
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote_to_bytes

from scout_guard.enforcement.parts import KEYS, Field, File, Part, Path, Text, is_name

_TYPED = ("text", "input_text")
_FILES = ("file", "input_file", "text-plain", "document", "media", "resource")
_MEDIA = {
    **dict.fromkeys(("image", "image_url", "input_image", "computer_screenshot"), "image"),
    **dict.fromkeys(("audio", "input_audio"), "audio"),
    "video": "video",
}
_FORMAT_WORDS = frozenset((*_TYPED, *_FILES, *_MEDIA, "json", "base64", "url", "id", "auto"))
_BODIES = ("text", "stdout", "stderr")
_PAYLOADS = ("base64", "data", "file_data", "blob", "url", "image_url", "file_url")
_REFERENCES = ("url", "image_url", "file_url", "file_uri", "file_id")
_MEDIA_TYPE_KEYS = ("mime_type", "mimeType", "media_type")
_MEDIA_TYPE = re.compile(r"(?:text|image|audio|video|application)/[\w.+-]{1,80}", re.ASCII)
_DATA_URL = re.compile(r"data:[\w/+.;=-]{0,200},", re.ASCII)
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def read_blocks(content: object, path: Path = ()) -> list[Part]:
    try:
        return list(_read(content, path))
    except RecursionError:
        return [Field(path, content)]  # It is refused when it is scanned.


def is_typed(block: object) -> bool:
    """Whether a block of a user's message is their own words, and not an attachment."""
    return isinstance(block, str) or (isinstance(block, Mapping) and block.get("type") in _TYPED)


def text_type(block: object) -> str:
    """The `type` of a text block in this block's format."""
    responses_types = ("input_text", "input_file", "input_image")
    is_responses = isinstance(block, Mapping) and block.get("type") in responses_types
    return "input_text" if is_responses else "text"


def file_name(block: object) -> str | None:
    if not isinstance(block, Mapping):
        return None
    names = (block.get(key) for key in ("filename", "title", "file_id"))
    return next((name for name in names if isinstance(name, str)), file_name(block.get("file")))


def _read(content: object, path: Path) -> Iterator[Part]:
    if isinstance(content, str):
        yield Text(path, content)
    elif isinstance(content, list | tuple):
        for index, block in enumerate(content):
            yield from _read(block, (*path, index))
    elif isinstance(content, Mapping):
        yield from _read_block(content, path)
    elif content is not None:
        yield Field(path, content)


def _read_block(block: Mapping[Any, Any], path: Path) -> Iterator[Part]:
    kind = block.get("type")
    if isinstance(kind, str) and (kind in _FILES or kind in _MEDIA):
        file = File(path, _MEDIA.get(kind, "file"), text_type=text_type(block))
        yield from _read_fields(block, path, file)
    else:
        yield from _read_fields(block, path, None)


def _read_fields(fields: Mapping[Any, Any], path: Path, file: File | None) -> Iterator[Part]:
    """`file` is the attachment that the fields describe, if they describe one."""
    if wordy_keys := [key for key in fields if not is_name(key)]:
        yield Field((*path, KEYS), wordy_keys)
    for key, value in fields.items():
        is_payload = file is not None and key in _PAYLOADS and fields.get("type") != "text"
        if file and is_payload and (data := _inline_bytes(value)) is not None:
            yield File(file.path, file.kind, data if file.kind == "file" else None, file.text_type)
        elif file and isinstance(value, Mapping) and key != "content":
            yield from _read_fields(value, (*path, key), file)
        elif key == "content" or (isinstance(value, str) and key in _BODIES):
            yield from _read(value, (*path, key))
        elif value is not None and not _is_format(key, value):
            if file and (key in _REFERENCES or key == fields.get("source_type") == "id"):
                kind = "reference" if file.kind == "file" else file.kind
                yield File(file.path, kind, None, file.text_type)  # The provider fetches it.
            yield Field((*path, key), value)


def _is_format(key: object, value: object) -> bool:
    if not isinstance(value, str):
        return False
    return value in _FORMAT_WORDS or (
        key in _MEDIA_TYPE_KEYS and bool(_MEDIA_TYPE.fullmatch(value))
    )


def _inline_bytes(value: object) -> bytes | None:
    """The bytes of a `data:` URL or of base64 in any common spelling, else None."""
    if not isinstance(value, str):
        return value if isinstance(value, bytes) else None
    if header := _DATA_URL.match(value):
        encoded = unquote_to_bytes(value[header.end() :].encode(errors="replace"))
        if not header[0].endswith(";base64,"):
            return encoded
    else:
        encoded = value.encode(errors="replace")
    encoded = encoded.translate(_URL_SAFE, b"\r\n").rstrip(b"=")
    try:
        return binascii.a2b_base64(encoded + b"=" * (-len(encoded) % 4), strict_mode=True)
    except binascii.Error:
        return None
