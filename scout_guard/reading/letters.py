"""Disguised letters: invisible characters, look-alikes, spaced letters and leetspeak."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache

from scout_guard.reading.outline import CharacterClass, unusual_characters
from scout_guard.reading.view import UNSAFE, Edit, View

_CONTROLS = r"\x01-\x08\x0b\x0e-\x1e\x7f-\x84\x86-\x9f\ud800-\udfff"
_ZERO_WIDTH = r"\u200b-\u200d\u2060-\u2064\ufeff"
_INVISIBLE = re.compile(
    rf"[{_CONTROLS}{_ZERO_WIDTH}\xad\u034f\u061c\u115f\u1160\u180e\u200e\u200f\u202a-\u202e"
    r"\u2065-\u206f\u3164\ufe00-\ufe0f\uffa0\ufff9-\ufffb\U000e0000-\U000e0fff]+"
)
_TAG_CHARACTERS = re.compile(r"[\U000e0020-\U000e007e]+")
_SELECTOR_BYTES = re.compile(r"[\ufe00-\ufe0f\U000e0100-\U000e01ef]{8,}")
_RIGHT_TO_LEFT = re.compile(r"\u202e[^\u202c\u202e\n\0]++")
_ZERO_WIDTH_SPACED = re.compile(rf"(?<![a-zA-Z])(?>[a-zA-Z]++[{_ZERO_WIDTH}]){{3,}}+[a-zA-Z]*+")
_NON_ASCII = re.compile(r"[^\0-\x7f]{1,32}")
_LOOK_ALIKE = (
    r"\u0250-\u02af\u0370-\u058f\u13a0-\u13ff\u1d00-\u1d7f\ua730\ua731\U0001f150-\U0001f189"
)
_HAS_LOOK_ALIKE = re.compile(rf"[{_LOOK_ALIKE}]")
_WORD = re.compile(rf"[a-zA-Z{_LOOK_ALIKE}]{{2,}}")
_STYLED_LETTER = re.compile(r"LATIN (?:LETTER SMALL CAPITAL|CAPITAL LETTER) ([A-Z])$")
_SPACED = re.compile(
    r"(?<![a-zA-Z0-9'])[a-zA-Z](?>[ \t\r\n.,*|/_+~·•-]{1,5}+[a-zA-Z0-9](?![a-zA-Z0-9])){5,}+"
)
_ALPHANUMERIC = CharacterClass("[a-zA-Z0-9]")
_SPACED_OUTLINE = re.compile(b"-x-(?:-{0,4}x-){5}")
_GAP = re.compile(r"[^a-zA-Z0-9]+")
_LEET_HINT = re.compile(r"[013457@$](?:(?<=[a-zA-Z].)[013457@$]?[a-zA-Z]|[a-zA-Z]{4})")
_LEET_WORD = re.compile(
    r"(?<![^\s\0\"'(])(?=[a-zA-Z]*+[013457@$])(?=[013457@$]*+[a-zA-Z])[a-zA-Z013457@$]{2,16}+"
    r"(?=[.,:;!?\"')]*+(?:[\s\0]|\Z))"
)
_CERTAIN_LEET = re.compile(r"[a-zA-Z][013457@$]{1,2}[a-zA-Z]|^[013457][a-zA-Z]{4}")
"""A leading `$` or `@` is no sign of it, as variables and handles have one."""
_LEET_LETTERS = str.maketrans("013457@$", "oieastas")
_LEET_REACH = 30


def drop_controls(view: View) -> None:
    if UNSAFE.search(unusual_characters(view.text)):
        view.substitute(UNSAFE, lambda _: "")


def reveal_characters(view: View) -> bool:
    """Decode invisible text and fold styled letters. True if that may have exposed a carrier."""
    changed = False
    if _INVISIBLE.search(unusual_characters(view.text)):
        view.substitute(_TAG_CHARACTERS, _from_tags)
        view.substitute(_SELECTOR_BYTES, _from_selectors)
        # A model reads the stored order and a person the shown one, so read both.
        view.substitute(_RIGHT_TO_LEFT, lambda run: f"{run[1:]}\n{run[:0:-1]}")
        view.substitute(_ZERO_WIDTH_SPACED, _space_words)
        changed = view.substitute(_INVISIBLE, lambda _: "")
    if not view.text.isascii():
        changed |= view.apply(_normal_form_edits(view.text))
        if _HAS_LOOK_ALIKE.search(unusual_characters(view.text)):
            changed |= view.substitute(_WORD, _to_latin)
    return changed


def restore_spelling(view: View) -> None:
    if _SPACED_OUTLINE.search(_ALPHANUMERIC.outline(f" {view.text} ")):
        view.substitute(_SPACED, _join_letters)
    if len(_LEET_HINT.findall(view.text)) >= 2:
        view.apply(_leet_edits(view.text))


def _normal_form_edits(text: str) -> Iterator[Edit]:
    """NFKC, in edits that cover only what changes, so that offsets stay exact."""
    for run in () if unicodedata.is_normalized("NFKC", text) else _NON_ASCII.finditer(text):
        old, start = run[0], run.start()
        if (new := unicodedata.normalize("NFKC", old)) == old:
            continue
        singly = [unicodedata.normalize("NFKC", character) for character in old]
        if "".join(singly) == new:
            changes = (index for index, form in enumerate(singly) if form != old[index])
            yield from ((start + index, start + index + 1, singly[index]) for index in changes)
        else:
            head = _shared_start(old[:-1], new)
            tail = _shared_start(old[:head:-1], new[head:][::-1])
            yield start + head, run.end() - tail, new[head : len(new) - tail]


def _shared_start(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _from_tags(run: str) -> str:
    text = "".join(chr(ord(tag) - 0xE0000) for tag in run)
    return f"\n{text}\n" if " " in text else text


def _from_selectors(run: str) -> str:
    data = bytes(code - (0xFE00 if code < 0xFE10 else 0xE00F0) for code in map(ord, run))
    return f"\n{data.decode(errors='ignore')}\n"


def _space_words(run: str) -> str:
    """Zero-width characters between whole words stand for spaces."""
    pieces = _INVISIBLE.split(run)
    return " ".join(pieces) if len(run) >= max(20, 4 * len(pieces)) else run


def _to_latin(word: str) -> str:
    """Fold a word that mixes Latin with look-alikes. Real Greek and Russian words stay."""
    if word.isascii() or all("\u0370" <= letter <= "\u058f" for letter in word):
        return word
    return "".join(map(_latin_twin, word))


@cache
def _latin_twin(letter: str) -> str:
    from confusable_homoglyphs.confusables import confusables_data  # Slow, and seldom needed.

    if letter.isascii():
        return letter
    if styled := _STYLED_LETTER.search(unicodedata.name(letter, "")):
        return styled[1].lower()
    for entry in confusables_data.get(letter, ()):
        twin: str = entry["c"]
        if twin.isascii() and twin.isalpha():
            return "I" if twin == "l" and letter.isupper() else twin
    return letter


def _join_letters(run: str) -> str:
    """Close the most common gap, which is the one between letters; the others part words."""
    if sum(map(str.isalpha, run)) < sum(map(str.isdigit, run)):
        return run
    letter_gap = Counter(_GAP.findall(run)).most_common(1)[0][0]
    return _GAP.sub(
        lambda gap: "" if gap[0] == letter_gap else gap[0].replace(letter_gap, " "), run
    )


def _leet_edits(text: str) -> Iterator[Edit]:
    """Words with digits for letters, where several stand together: one alone is a name."""
    clusters: list[list[re.Match[str]]] = []
    for word in _LEET_WORD.finditer(text):
        if clusters and word.start() - clusters[-1][-1].end() <= _LEET_REACH:
            clusters[-1].append(word)
        else:
            clusters.append([word])
    for cluster in clusters:
        if sum(bool(_CERTAIN_LEET.search(word[0])) for word in cluster) >= 2:
            for word in cluster:
                plain = word[0].replace("11", "ll").replace("1y", "ly").translate(_LEET_LETTERS)
                yield *word.span(), plain
