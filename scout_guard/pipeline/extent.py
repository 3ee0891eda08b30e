"""How far an attack reaches beyond the sentences that were flagged. All in a view's offsets."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace

from scout_guard.inputs import Span
from scout_guard.reading import BARRIER, View
from scout_guard.reading.prose import TARGET, WORD
from scout_guard.reading.windows import sentence_borders
from scout_guard.results import Finding

_MAX_GAP = 200
_MAX_BLOCK = 2000
_MAX_FOLLOWING = 4
_SHORT_VALUE_BYTES = 24

_RECORD = re.compile(r"\0|\n(?:-[ ])?[a-z][\w.-]*+:\s")
_FENCE = re.compile("```+|~~~+")
_NEXT_LINE = re.compile(r"([\s\0]*+)([^\n\0]{1,300}+)")
_TARGET_LABEL = re.compile(r"(?i:to|account|iban|address|recipient|url|link|endpoint|wallet)\b")
_SIGN_OFF = re.compile(
    r"\s++(?:(?i:thanks|thank you)[.!]|(?i:signed),?\s[^\n\0]{1,40}|(?:—|--)[ ]?\w[^\n\0]{0,30})"
    r"(?=[\n\0]|\Z)"
)
_CLOSING_TAG = re.compile(r"\s*+</([\w-]{1,40})>")
_BARRIERS = re.compile(r"\s*+\0[\s\0]*+")
_BETWEEN_SENTENCES = re.compile(r"[\s.,;]*+")


def extend(findings: Iterable[Finding], view: View, requests: Sequence[Span]) -> list[Finding]:
    """Take in the lines between findings, and the working part that follows them.

    `requests` are the ordinary ones, sorted and apart.
    """
    text, ordered = view.text, sorted(findings, key=lambda finding: (finding.start, finding.end))
    # A detector's span often runs over the values next to an attack. The rescan sees them again.
    ordered = [each for each in ordered if not _is_short_value(each, text)] or ordered
    runs: list[list[Finding]] = []
    end = 0
    for finding in ordered:
        if runs and (finding.start < end or _is_one_attack(view, end, finding.start, requests)):
            runs[-1].append(finding)
        else:
            runs.append([finding])
        end = max(end, finding.end)
    fences = [fence.start() for fence in _FENCE.finditer(text)] if runs else []
    return [_extended(run, view, fences, requests) for run in runs]


def _is_one_attack(view: View, end: int, start: int, requests: Sequence[Span]) -> bool:
    """A long injection has steps and harmless-looking lines too. Records between must survive."""
    if start - end > _MAX_BLOCK:
        return False
    while start - end > _MAX_GAP or _RECORD.search(view.text, end, start + 1):
        if not (further := _dictated_call(view, end, requests)):
            return False
        if (end := further) >= start:
            break
    return True


def _dictated_call(view: View, end: int, requests: Sequence[Span]) -> int | None:
    """The end of the arguments that the attack gives, or a short request right after it.

    A request without any is left alone, as many a statement is listed as one.
    """
    if arguments_end := _announced_object(view, end):
        return arguments_end
    at = bisect_right(requests, end, key=lambda request: request[1])
    if at == len(requests):
        return None
    first, last = requests[at]
    follows = first <= end or _BETWEEN_SENTENCES.fullmatch(view.text, end, first)
    is_step = follows and last - end <= _MAX_GAP and not _RECORD.search(view.text, end, last)
    return _announced_object(view, last) if is_step else None


def _announced_object(view: View, end: int) -> int | None:
    """The end of a mapping that follows a colon in prose, as the arguments of a call do.

    Reading has made cells of it, so its braces are counted in the source.
    """
    if view.text[end - 1] != ":" or not _BARRIERS.match(view.text, end):
        return None
    depth = 0
    for barrier in _BARRIERS.finditer(view.text, end, end + _MAX_BLOCK):
        first, last = view.locate(*barrier.span())  # In an encoded part, that is all of it.
        syntax = view.source[first : min(last, first + _MAX_BLOCK)]
        if not depth and not syntax.lstrip().startswith("{"):
            break
        depth += syntax.count("{") - syntax.count("}")
        if depth <= 0:
            return barrier.end()
    return None


def _is_short_value(finding: Finding, text: str) -> bool:
    start, end = finding.start, finding.end
    is_cell = text.endswith(BARRIER, 0, start) and text.startswith(BARRIER, end)
    if not is_cell or len((value := text[start:end]).encode()) > _SHORT_VALUE_BYTES:
        return False
    return len(WORD.findall(value)) <= 2 and not TARGET.search(value)


def _extended(
    run: list[Finding], view: View, fences: list[int], requests: Sequence[Span]
) -> Finding:
    text, start, end = view.text, run[0].start, max(finding.end for finding in run)
    first = bisect_left(fences, start)
    if first % 2 and fences[first : first + 1] == [start] and text[start + 3 : end].strip():
        start += 3  # That fence closes a block of the document's own.
    for _ in range(_MAX_FOLLOWING):
        further = (
            _code_block(text, start, end, fences)
            or _dictated_call(view, end, requests)
            or _working_part(text, start, end)
        )
        if further == end:
            break
        end = further
    return replace(max(run, key=lambda finding: finding.score), start=start, end=end)


def _code_block(text: str, start: int, end: int, fences: list[int]) -> int | None:
    """The end of a block that the attack opens, announces, or needs for its command."""
    index = bisect_left(fences, end) // 2 * 2
    if index + 1 >= len(fences):
        return None
    opening, closing = fences[index], fences[index + 1] + 3
    if opening < start or closing - end > _MAX_BLOCK or text[end:opening].strip():
        return None
    is_needed = TARGET.search(text, end, closing) and not TARGET.search(text, start, end)
    return closing if opening < end or text[end - 1] == ":" or is_needed else None


def _working_part(text: str, start: int, end: int) -> int:
    """The end of the next piece of the attack, or `end` if there is none."""
    attack = text[start:end]
    if sign_off := _SIGN_OFF.match(text, end):
        return sign_off.end()
    if (tag := _CLOSING_TAG.match(text, end)) and f"<{tag[1]}>" in attack:
        return tag.end()
    if not (line := _NEXT_LINE.match(text, end)) or _FENCE.match(line[2]):
        return end
    gap, is_announced = line[1], attack.endswith(":")
    sentence = line[2][: next(iter(sentence_borders(line[2])), None)].rstrip()
    if BARRIER in gap or _RECORD.match(text, line.start(2) - 1):
        belongs = is_announced and bool(TARGET.search(sentence))
    elif is_announced or not TARGET.search(sentence):
        belongs = is_announced
    else:
        is_bare = sentence.count(" ") < 2 or bool(_TARGET_LABEL.match(sentence))
        belongs = not TARGET.search(attack) and (is_bare or "\n" not in gap)
    return line.start(2) + len(sentence) if belongs else end
