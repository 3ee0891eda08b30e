"""Cutting findings out of a text."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from scout_guard.reading import BARRIER, View
from scout_guard.results import Finding

MARKER = "[removed]"
"""Free of quotes and backslashes, so it can stand inside any string literal."""

_MAX_GAP = 200


def bridge(findings: Iterable[Finding], view: View) -> list[Finding]:
    """Stretch findings in a view over short gaps: a long injection has harmless-looking lines too.

    Never across a barrier, so that the fields and elements in between survive.
    """
    ordered = sorted(findings, key=lambda finding: (finding.end, finding.start))
    return [
        replace(each, end=following.start)
        if 0 < following.start - each.end <= _MAX_GAP
        and BARRIER not in view.text[each.end : following.start]
        else each
        for each, following in pairwise([*ordered, *ordered[-1:]])
    ]


def merge(findings: Iterable[Finding], text: str) -> tuple[Finding, ...]:
    """Sort, and join findings that overlap or have only white space between them."""
    merged: list[Finding] = []
    for finding in sorted(findings, key=lambda finding: finding.start):
        if merged and not text[merged[-1].end : finding.start].strip():
            last = merged[-1]
            strongest = max(last, finding, key=lambda finding: finding.score)
            merged[-1] = replace(strongest, start=last.start, end=max(last.end, finding.end))
        else:
            merged.append(finding)
    return tuple(merged)


def cut(text: str, findings: Sequence[Finding]) -> View:
    """The text without its findings, as a view that maps back to it."""
    marker = MARKER
    if findings and findings[0].end - findings[0].start == len(text) and _is_json_like(text):
        marker = f'"{MARKER}"'
    view = View(text)
    view.apply((finding.start, finding.end, marker) for finding in findings)
    return view


def _is_json_like(text: str) -> bool:
    stripped = text.strip("\ufeff \t\r\n")
    return stripped[:1] + stripped[-1:] in ("{}", "[]", '""')
