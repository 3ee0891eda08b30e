"""Cutting findings out of a text, so that the rest of it still parses."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby

from scout_guard.inputs import Span
from scout_guard.reading import View, read
from scout_guard.reading.cutting import Layout
from scout_guard.reading.repeats import Repeats
from scout_guard.reading.view import Part, Path
from scout_guard.results import Finding

_ESCAPED_LINE_BREAK = re.compile(r"(\\++)[rn]")


def locate(
    findings: Sequence[Finding], view: View, repeats: Repeats | None = None
) -> list[Finding]:
    """Findings in a view as findings in its source: one for each cell, string or element."""
    traced = [(each, view.trace(each.start, each.end)) for each in findings]
    if repeats:
        traced += ((f, paths) for f in findings for paths in repeats.copies(f.start, f.end))
    return place(traced, view)


def place(traced: Iterable[tuple[Finding, Sequence[Path]]], view: View) -> list[Finding]:
    """The same for findings that have been traced already."""

    @cache
    def layout(container: Path) -> Layout:
        return Layout(view.parts[container].text if container else view.source)

    def usable(path: Path) -> Path:
        """A part that runs over the end of its cell cannot be encoded again."""
        depths = (n for n, span in enumerate(path[:-1]) if not layout(path[:n]).holds(span))
        return path[: next(depths, len(path)) + 1]

    pieces = [
        (finding, container, [path[-1] for path in group])
        for finding, paths in traced
        for container, group in groupby(map(usable, paths), lambda path: path[:-1])
    ]
    # Keys and names go only if nothing else would, and syntax only if not even they would.
    for fit in (Layout.values_in, Layout.cells_in, Layout.last_resort):
        if placed := [
            _nested(finding, (*container, span))
            for finding, container, spans in pieces
            for span in fit(layout(container), spans)
        ]:
            return placed
    return []


def merge(findings: Iterable[Finding], text: str) -> tuple[Finding, ...]:
    """Sort, and join findings that overlap or have only spaces between them."""
    groups: list[list[Finding]] = []
    end = 0
    for finding in sorted(findings, key=lambda finding: (finding.start, finding.end)):
        touches = text and not text[end : finding.start].strip(" ")
        if groups and (
            finding.start < end or (touches and not finding.inner + groups[-1][-1].inner)
        ):
            groups[-1].append(finding)
        else:
            groups.append([finding])
        end = max(end, finding.end)
    return tuple(map(_joined, groups))


class Redaction:
    """A text without its findings, which must be merged."""

    def __init__(
        self,
        text: str,
        findings: Sequence[Finding],
        parts: dict[Path, Part] | None = None,
        path: Path = (),
    ) -> None:
        self._view = View(text)
        self._inner: dict[Span, Redaction] = {}
        if findings:
            if parts is None:
                parts = read(text).parts if any(finding.inner for finding in findings) else {}
            self._view.apply(_in_order(self._edits(findings, parts, path)))

    @property
    def text(self) -> str:
        return self._view.text

    def locate(self, start: int, end: int) -> Span:
        """The span of the original that a span of the redacted text came from."""
        return self._view.locate(start, end)

    def restore(self, finding: Finding) -> Finding:
        """A finding in the redacted text as a finding in the original."""
        start, end = self.locate(finding.start, finding.end)
        inner = finding.inner
        if redaction := self._inner.get((start, end)):
            whole = replace(finding, start=0, end=len(redaction._view.source), inner=())
            inner = tuple(map(redaction.restore, inner)) or (whole,)
        return replace(finding, start=start, end=end, inner=inner)

    def _edits(
        self, findings: Sequence[Finding], parts: dict[Path, Part], path: Path
    ) -> Iterator[tuple[int, int, str]]:
        text = self._view.source
        spans = [(finding.start, finding.end) for finding in findings]
        for finding, span, marker in zip(findings, spans, Layout(text).markers(spans), strict=True):
            if not finding.inner or not (part := parts.get((*path, span))):
                yield *span, marker
                continue
            inside = merge(finding.inner, part.text)
            self._inner[span] = redaction = Redaction(part.text, inside, parts, part.path)
            yield *span, _spelled_like(text, span, part.encode(redaction.text))
            if part.label:
                yield part.label


def cut(text: str, findings: Sequence[Finding]) -> Redaction:
    return Redaction(text, findings)


def _nested(finding: Finding, path: Path) -> Finding:
    (start, end), *inner = path
    inside = (_nested(finding, tuple(inner)),) if inner else ()
    return replace(finding, start=start, end=end, inner=inside)


def _joined(group: list[Finding]) -> Finding:
    """An encoded part keeps its other text, unless a finding covers more than is inside it."""
    start, end = group[0].start, max(finding.end for finding in group)
    is_one_part = all(each.inner and (each.start, each.end) == (start, end) for each in group)
    inner = merge((inside for each in group for inside in each.inner), "") if is_one_part else ()
    return replace(max(group, key=lambda finding: finding.score), start=start, end=end, inner=inner)


def _in_order(edits: Iterable[tuple[int, int, str]]) -> Iterator[tuple[int, int, str]]:
    """A new label gives way to a cut that overlaps it."""
    position = 0
    for start, end, replacement in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if end > position:
            yield max(start, position), end, replacement
            position = end


def _spelled_like(text: str, span: Span, encoded: str) -> str:
    """Write line breaks as the text around does. In a JSON string, they are escaped."""
    start, end = span
    nearby = (text[max(0, start - reach) : end + 2] for reach in (16, 64, 256, 1024))
    around = next((each for each in nearby if "\n" in each or "\\n" in each), "")
    escape = None if "\n" in around else _ESCAPED_LINE_BREAK.search(around)
    if "\r\n" in around or (escape and "\\r" in around):
        encoded = re.sub(r"\r?\n", "\r\n", encoded)
    for _ in range(len(escape[1]).bit_length() if escape else 0):
        encoded = json.dumps(encoded)[1:-1].replace("'", "\\u0027")
    return encoded
