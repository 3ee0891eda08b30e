"""Finds the headers and the body of each MIME entity in a text, with their offsets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from scout_guard.inputs import Span
from scout_guard.reading.legible import known_charset

_CONTENT_HEADER = re.compile(r"[cC](?<![^\r\n\0].)(?ai:ontent-(?:type|transfer-encoding))[ \t]*+:")
_HEADERS = re.compile(r"(?>(?:(?!--)[!-9;-~]++[ \t]*+:|[ \t])[^\r\n\0]*+(?:\r\n?|\n|(?=\0)|\Z))++")
_BLANK_LINE = re.compile(r"\r\n?|\n|")
_TRANSFER_ENCODING = re.compile(
    r"(?<![^\r\n\0])content-transfer-encoding[ \t]*+:\s*+(?:\([^()]{0,40}\)\s*+)?"
    r"(base64|quoted-printable|(?:x-)?uue(?:ncode)?)(?:[ \t]*+\r?\n(?![ \t]))?",
    re.IGNORECASE,
)
_CONTENT_TYPE = re.compile(
    r"(?<![^\r\n\0])content-type[ \t]*+:\s*+([\w.+-]++/[\w.+-]++)?(?>[^\r\n]++|\r?\n[ \t])*+",
    re.IGNORECASE,
)
_CHARSET = re.compile(r"""charset\*?\s*+=\s*+"?(?:[\w-]*+'\w*+')?([\w.:-]{1,40}+)"?""", re.I)
_BOUNDARY = re.compile(r'boundary\s*+=\s*+(?:"([^"\r\n]{1,200})"|([^\s;"]{1,200}))', re.IGNORECASE)
_BODY_END = re.compile(r"[\r\n](?:--([^\r\n\0]++)|From [^\r\n]*+\r?\n[!-9;-~]++:)|\0")


@dataclass(frozen=True, slots=True)
class Entity:
    start: int
    """Of its first `Content-` header."""
    body: Span
    transfer_encoding: str | None
    media_type: str | None
    charset: str | None
    type_span: Span | None
    labels: list[Span]
    """Where the transfer encoding and the charset are declared."""


def entities(text: str) -> Iterator[Entity]:
    position = 0
    boundaries: set[str] = set()
    while found := _CONTENT_HEADER.search(text, position):
        start = found.start()
        position = _end_of(_BLANK_LINE, text, _end_of(_HEADERS, text, start))
        boundaries |= boundaries_in(text[start:position])
        # Mails are also pasted one after another, with nothing to mark where one ends.
        following = _CONTENT_HEADER.search(text, position)
        end = _body_end(text, position, following.start() if following else len(text), boundaries)
        yield _entity(text, start, position, end)


def boundaries_in(text: str) -> set[str]:
    """The delimiter lines that a text declares, without their leading dashes."""
    names = {(quoted or bare).rstrip() for quoted, bare in _BOUNDARY.findall(text)}
    return names | {f"{name}--" for name in names}


def _entity(text: str, start: int, body_start: int, body_end: int) -> Entity:
    encoding = _TRANSFER_ENCODING.search(text, start, body_start)
    content_type = _CONTENT_TYPE.search(text, start, body_start)
    declared = content_type and _CHARSET.search(text, *content_type.span())
    charset = known_charset(declared[1]) if declared else None
    labels = [label.span() for label in (encoding, charset and declared) if label]
    return Entity(
        start,
        (body_start, body_end),
        encoding[1].lower() if encoding else None,
        content_type[1] if content_type else None,
        charset,
        content_type.span(1) if content_type and content_type[1] else None,
        sorted(labels),
    )


def _body_end(text: str, start: int, end: int, boundaries: set[str]) -> int:
    for line in _BODY_END.finditer(text, start - 1, end):
        if line[1] is None or line[1].rstrip() in boundaries:
            # The line break before a delimiter is part of the delimiter.
            return max(start, line.start() - text.startswith("\r\n", line.start() - 1))
    return end


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
