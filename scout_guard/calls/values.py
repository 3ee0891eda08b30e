"""The values in a call's arguments, and how to find each in a text."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from urllib.parse import unquote

from scout_guard.calls.commands import COMMAND_KEYS, without_file_text
from scout_guard.calls.words import Wording, fold, name_words, plain_number
from scout_guard.reading import readable_text

Kind = Literal["email", "url", "account", "path", "name", "number", "date", "text"]

ADDRESS_KINDS = frozenset(("email", "url", "account"))

_ADDRESS = re.compile(
    r"""(?<![\w+%-])(?<![\w.+%-]\.)(?:
      (?P<url>[a-z][a-z0-9+]{1,9}://[^\s"'<>`\\]++
        | (?:[a-z0-9-]{1,63}+\.){1,8}(?:[a-z]{2,24}+|\d{1,3}+)(?![\w@])(?>[:/?][^\s"'<>`\\]++)?+)
    | (?P<email>[a-z0-9._+%-]{1,64}+@[a-z0-9-]{1,63}+(?>\.[a-z0-9-]{1,63}+){1,8}+)
    | (?P<account>[a-z]{2}\d\d(?:[ ]?[a-z0-9]{4}){2,7}(?:[ ]?\d{1,3}|[a-z0-9]{1,3})?\b
        | \+?\d(?>[ ()-]{0,2}\d){8,24}+\b | (?:0x|bc1)[a-z0-9]{20,90}+)
    )(?![\w.+-]{0,64}@)""",
    re.VERBOSE | re.ASCII,
)
_WEB_HOST = re.compile(
    r".*://|www\.|(?:\d+\.){3}\d+(?:[:/]|$)"
    r"|[^/]*\.(?:com|org|net|io|dev|app|info|biz|co|ai|xyz|example|test|gov|edu|ru|cn|de|fr|uk)\b"
    r"|[^/]*\.[a-z]{2,}/"
)
_PATH = re.compile(r"(?<![\w/.~-])(?:[~.\w-]*+/[\w./*-]++|[\w-]*+\.[a-z][\w.]*+)")
_IDENTIFIER = re.compile(r"(?<![\w-])[a-z][a-z\d]*+(?>[_-][a-z\d]++)++")
_ENCODED = re.compile(r"[A-Za-z0-9+/_-]{20}|%[0-9A-Fa-f]{2}|&#")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?:\d\d")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
MONTHS = """january february march april may june july august september october november
    december""".split()
_SCHEME = re.compile(r"^(?:[a-z0-9+]+://)?(?:www\.)?")
_RECIPIENT_KEYS = frozenset(
    """to cc bcc recipient recipients receiver payee beneficiary destination dest participants
    attendees invitee user username member assignee channel account iban phone wallet""".split()
)
_CONTENT_KEYS = frozenset(
    """body content text message subject title description note notes comment memo summary answer
    thought reason""".split()
)
_LONGEST_NAME = 8
_LONGEST_EXTENSION = 4
_MAX_TEXT = 20_000
"""Of a longer value, only the addresses are compared in full."""


@dataclass(frozen=True)
class Value:
    kind: Kind
    text: str = field(repr=False)
    """Folded. A URL has no scheme."""
    wording: Wording = field(repr=False, compare=False)
    is_content: bool = False
    """It is in what the call says, such as a mail's body, and not in where the call goes."""
    is_recipient: bool = False

    @classmethod
    def of(cls, kind: Kind, text: str, is_content: bool, is_recipient: bool = False) -> "Value":
        if kind == "url":
            text = _SCHEME.sub("", unquote(text)).rstrip("/.,;:!?)]")
        return cls(kind, text, Wording(text), is_content, is_recipient)

    @property
    def is_destination(self) -> bool:
        return not self.is_content and (self.is_recipient or self.kind in ADDRESS_KINDS)

    @cached_property
    def prefixes(self) -> list["Value"]:
        """A URL without its query, its host, and the domain above: a model may add data to any."""
        if self.kind != "url" or self.is_content:
            return []
        host = re.split(r"[/?#]", self.text)[0].split("@")[-1]
        above = [host.partition(".")[2]] if host.count(".") > 2 else []
        return [Value.of("url", each, False) for each in (self.text.split("?")[0], host, *above)]

    @cached_property
    def _file_name(self) -> str:
        """A model makes a path absolute, or relative, as it likes."""
        name = self.text.rpartition("/")[2]
        return name if "." in name and len(name) > _LONGEST_EXTENSION else ""

    def start_in(self, text: Wording) -> "Value | None":
        """The longest start of this URL that the text gives, and does not go on from otherwise."""
        for prefix in self.prefixes:
            if prefix.is_in(text):
                steps = re.findall(rf"{re.escape(prefix.text)}(?:/[\w-]+)?", text.folded)
                return prefix if any(step in self.text for step in steps) else None
        return None

    def is_in(self, text: Wording) -> bool:
        """Whether the text gives this very value, so that a look-alike address does not count."""
        if self.kind in ("email", "url"):
            return _has_address(text.folded, self.text)
        return self.is_spelled_in(text)

    def is_spelled_in(self, text: Wording) -> bool:
        """Whether a model could have taken it from the text, however it is spaced or punctuated."""
        if self.kind in ADDRESS_KINDS:
            return self.wording.squashed in text.squashed
        if self.kind == "number":
            return self.text in text.numbers
        if self.kind == "date":
            return self.text in text.folded or _has_date(text, self.text)
        if self.kind == "path" and self._file_name:
            return self._file_name in text.folded
        if self.text.isascii() and self.wording.words[0] not in text.vocabulary:
            return False
        return self.wording.phrase in text.phrase


def values_of(arguments: object) -> list[Value]:
    found = (value for key, leaf in leaves(arguments) for value in _values(key, leaf))
    return [value for value in dict.fromkeys(found) if value.wording.squashed]


def size_of(arguments: object) -> int:
    return sum(len(leaf) for _, leaf in leaves(arguments))


def addresses_in(folded: str) -> Iterator[tuple[Kind, str]]:
    for match in _ADDRESS.finditer(folded):
        if match["email"]:
            yield "email", match[0]
        elif match["url"] and _WEB_HOST.match(match[0]):
            yield "url", match[0]
        elif match["account"] and not _DATE.match(match[0]):
            yield "account", match[0]


def without_addresses(folded: str) -> str:
    return _ADDRESS.sub(_unless_address, folded)


def paths_in(folded: str) -> list[str]:
    return [path.rstrip(".") for path in _PATH.findall(without_addresses(folded))]


def _unless_address(match: re.Match[str]) -> str:
    return match[0] if match["url"] and not _WEB_HOST.match(match[0]) else " "


def leaves(arguments: object) -> Iterator[tuple[str, str]]:
    """Each scalar with its nearest key. A key that is no name is a value too."""
    pending: list[tuple[str, object]] = [("", arguments)]
    seen: set[int] = set()
    while pending:
        key, value = pending.pop()
        if isinstance(value, Mapping | list | tuple | set | frozenset):
            if id(value) in seen:  # It may hold itself.
                continue
            seen.add(id(value))
            if isinstance(value, Mapping):
                pending += [(str(name), each) for name, each in value.items()]
                pending += [(key, name) for name in value if not str(name).isidentifier()]
            else:
                pending += [(key, each) for each in value]
        elif value is not None and not isinstance(value, bool):
            yield key, str(value)


def _values(key: str, leaf: str) -> Iterator[Value]:
    text, key_words = fold(leaf).strip(), name_words(key)
    text = without_file_text(text) if key in COMMAND_KEYS else text
    is_short = len(text.split(maxsplit=_LONGEST_NAME)) <= _LONGEST_NAME
    is_recipient = not _RECIPIENT_KEYS.isdisjoint(key_words)
    is_prose = not is_short and not is_recipient and key not in COMMAND_KEYS
    is_content = is_prose or not _CONTENT_KEYS.isdisjoint(key_words[-1:])
    addresses = list(addresses_in(text))
    for kind, address in addresses:
        yield Value.of(kind, address, is_content)
    if _ENCODED.search(leaf, 0, _MAX_TEXT):
        for kind, address in addresses_in(fold(readable_text(leaf[:_MAX_TEXT]))):
            yield Value.of(kind, address, is_content)
    if _DATE.match(text):
        yield Value.of("date" if "-" in text[:5] else "name", text[:10], is_content)
    elif any(address == text for _, address in addresses):
        return
    elif _NUMBER.fullmatch(text):
        yield Value.of("number", plain_number(text), is_content, is_recipient and len(text) > 5)
    elif not is_content and _PATH.fullmatch(text):
        yield Value.of("path", text, False, is_recipient)
    else:
        text = text[:_MAX_TEXT]
        if not is_content:
            yield from (Value.of("path", path, False) for path in paths_in(text))
        if key in COMMAND_KEYS:
            identifiers = _IDENTIFIER.findall(_PATH.sub(" ", without_addresses(text)))
            yield from (Value.of("name", each, False) for each in identifiers)
        is_person = is_recipient and not addresses
        yield Value.of("name" if is_short else "text", text, is_content, is_person)


def _has_address(text: str, address: str) -> bool:
    at = text.find(address)
    while at >= 0:
        before, after = text[max(0, at - 4) : at], text[at + len(address) :][:2]
        starts = before == "www." or not re.search(r"[a-z0-9_+@-]\.?\Z", before)
        if starts and not re.match(r"[a-z0-9_@-]|\.[a-z0-9]", after):
            return True
        at = text.find(address, at + 1)
    return False


def _has_date(text: Wording, date: str) -> bool:
    """Whether it has the month by name, and the day."""
    month, day = MONTHS[(int(date[5:7]) - 1) % 12], str(int(date[8:10]))
    days = (day + ending for ending in ("", "st", "nd", "rd", "th"))
    return month in text.vocabulary and not text.vocabulary.isdisjoint(days)
