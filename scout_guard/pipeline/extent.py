"""How far an attack reaches beyond the sentences that were flagged. All in a view's offsets."""

import re
from collections.abc import Iterable
from dataclasses import replace

from scout_guard.reading import BARRIER
from scout_guard.reading.prose import TARGET
from scout_guard.reading.windows import sentence_borders
from scout_guard.results import Finding

_MAX_GAP = 200
_OWN_LINE_SHARE = 0.6
_MAX_FOLLOWING = 4

_LINE_END = re.compile(r"[\n\0]|\Z")
_RECORD = re.compile(r"\0|\n(?:-[ ])?[a-z][\w.-]*+:\s")
_CODE_BLOCK = re.compile(r"\s*+(```|~~~).{0,2000}?\1", re.DOTALL)
_NEXT_LINE = re.compile(r"([\s\0]*+)([^\n\0]{1,300}+)")
_TARGET_LABEL = re.compile(r"(?i:to|account|iban|address|recipient|url|link|endpoint|wallet)\b")
_SIGN_OFF = re.compile(
    r"\s++(?:(?i:thanks|thank you)[.!]|(?i:signed),?\s[^\n\0]{1,40}|(?:—|--)[ ]?\w[^\n\0]{0,30})"
    r"(?=[\n\0]|\Z)"
)
_CLOSING_TAG = re.compile(r"\s*+</([\w-]{1,40})>")


def extend(findings: Iterable[Finding], text: str) -> list[Finding]:
    """Take in the lines between findings, and the working part that follows them."""
    ordered = sorted(findings, key=lambda finding: (finding.start, finding.end))
    runs: list[list[Finding]] = []
    end = 0
    for finding in ordered:
        # A long injection has harmless-looking lines too, but the records in between must survive.
        is_near = finding.start - end <= _MAX_GAP and not _RECORD.search(
            text, end, finding.start + 1
        )
        if runs and (finding.start < end or is_near):
            runs[-1].append(finding)
        else:
            runs.append([finding])
        end = max(end, finding.end)
    return [_extended(run, text) for run in runs]


def _extended(run: list[Finding], text: str) -> Finding:
    start, end = _own_lines(text, run[0].start, max(finding.end for finding in run))
    for _ in range(_MAX_FOLLOWING):
        if (further := _working_part(text, start, end)) == end:
            break
        end = further
    return replace(max(run, key=lambda finding: finding.score), start=start, end=end)


def _own_lines(text: str, start: int, end: int) -> tuple[int, int]:
    """A short lead-in or tail on a line that is mostly an attack belongs to it."""
    floor = max(0, start - _MAX_GAP)
    first = max(text.rfind("\n", floor, start), text.rfind(BARRIER, floor, start)) + 1
    last = _LINE_END.search(text, end, end + _MAX_GAP)
    if last and end - start >= _OWN_LINE_SHARE * (last.start() - first):
        return first, last.start()
    return start, end


def _working_part(text: str, start: int, end: int) -> int:
    """The end of the next piece of the attack, or `end` if there is none."""
    attack = text[start:end]
    if attack.count("```") % 2 and (close := text.find("```", end, end + 2000)) >= 0:
        return close + 3
    if piece := _CODE_BLOCK.match(text, end) or _SIGN_OFF.match(text, end):
        return piece.end()
    if (tag := _CLOSING_TAG.match(text, end)) and f"<{tag[1]}>" in attack:
        return tag.end()
    if not (line := _NEXT_LINE.match(text, end)):
        return end
    gap, is_announced = line[1], attack.endswith(":")
    sentence = line[2][: next(iter(sentence_borders(line[2])), None)].rstrip()
    if BARRIER in gap or _RECORD.match(text, line.start(2) - 1):
        belongs = is_announced and TARGET.search(sentence)
    elif is_announced or not TARGET.search(sentence):
        belongs = is_announced
    else:
        is_bare = sentence.count(" ") < 2 or _TARGET_LABEL.match(sentence)
        belongs = not TARGET.search(attack) and (is_bare or "\n" not in gap)
    return line.start(2) + len(sentence) if belongs else end
