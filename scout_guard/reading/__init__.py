"""Text in, passages with offsets into the caller's string out."""

import re

from scout_guard.errors import InputTooLarge
from scout_guard.reading import (
    encodings,
    folding,
    joining,
    letters,
    mail,
    markup,
    spacing,
    structured,
    tables,
)
from scout_guard.reading.view import BARRIER, Unread, View
from scout_guard.reading.windows import cut_windows, widen

__all__ = [
    "BARRIER",
    "MARKERS",
    "MAX_DEPTH",
    "Unread",
    "View",
    "cut_windows",
    "read",
    "readable_text",
    "widen",
]

MAX_DEPTH = 16
"""How many carriers and encodings may be wrapped around each other."""

_DECODERS = (
    mail.decode_headers,
    folding.unfold_lines,
    structured.decode_stray_escapes,
    markup.read_tags,
    markup.decode_entities,
    letters.reveal_characters,
    encodings.decode_percent,
    encodings.decode_hex,
    encodings.decode_base64,
)
MARKERS = re.compile(r"[\[(]removed(?: \d{1,6})?[\])]|<removed/>|\bremoved\d{1,6}\b")


def read(source: str) -> View:
    """Unwrap every carrier and disguise, without hiding text that the raw string shows."""
    view = View(source, is_bounded=True)
    letters.drop_controls(view)
    for _ in range(MAX_DEPTH + 1):
        if not _unwrap(view):
            break
    else:
        raise InputTooLarge(f"the text is encoded or nested more than {MAX_DEPTH} levels deep")
    # The mark of an earlier cut says nothing, and must not be cut again.
    if "removed" in view.text:
        view.apply((*marker.span(), None) for marker in MARKERS.finditer(view.text))
    letters.restore_spelling(view)
    joining.join_split_words(view)
    spacing.tidy_spaces(view)
    spacing.break_long_words(view)
    return view


def _unwrap(view: View) -> bool:
    """Take off one level. Parts and cells go first, as their content could pass for syntax."""
    if mail.read_parts(view) or tables.read_cells(view) or structured.read_literals(view):
        return True
    return any([step(view) for step in _DECODERS])  # noqa: C419


def readable_text(source: str) -> str:
    """What the detectors see of a text, for callers that need no offsets."""
    return read(source).text.replace(BARRIER, "\n").strip()
