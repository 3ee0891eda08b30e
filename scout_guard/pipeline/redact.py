"""Redact: turn what was marked into findings, and scan again what cutting them changed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from scout_guard import telemetry
from scout_guard.inputs import Span
from scout_guard.pipeline.cuts import cut, locate, merge, place
from scout_guard.pipeline.document import Document
from scout_guard.pipeline.engine import Engine
from scout_guard.pipeline.escalate import Assessment, light_assessments
from scout_guard.pipeline.extent import extend
from scout_guard.pipeline.spans import subtract, unite
from scout_guard.pipeline.tally import Tally
from scout_guard.reading import BARRIER, View, widen
from scout_guard.reading.windows import WINDOW_BYTES
from scout_guard.results import Finding
from scout_guard.routing.anchors import LEARNED

Rescan = Callable[[Document, Sequence[str]], Tally]
"""Takes some of a document's windows through the light detectors."""

_RESCANS = 3


def redact(
    engine: Engine,
    document: Document,
    assessments: Sequence[Assessment],
    requests: Sequence[Span],
    also: Sequence[Finding],
    rescan: Rescan,
) -> tuple[tuple[Finding, ...], str]:
    """All that is to be cut, and the rest. If the rest does not come clean, all of it is cut."""
    subject = document.subject
    sentences = [each for own in assessments for each in _sentences(document.view, own)]
    if not (sentences or also or document.learned):
        return (), subject.text
    unwanted = locate(also, document.view, document.repeats)
    findings = merge([*_located(document, sentences, requests), *unwanted], subject.text)
    if not findings or not engine.verifies_cuts:
        return findings, cut(subject.text, findings).text
    rulings = _Rulings(document, assessments)
    with telemetry.span("verify_redaction"):
        for _ in range(_RESCANS):
            remainder = cut(subject.text, findings)
            cleared = _without_flagged(document, assessments)
            document = engine.read(subject.with_text(remainder.text))
            changed = _changed_windows(document, cleared, findings)
            assessments = light_assessments(document, rescan(document, changed))
            sentences = [
                each
                for own in assessments
                for each in _sentences(document.view, own)
                if not rulings.overrule(
                    own, remainder.locate(*document.view.locate(each.start, each.end))
                )
            ]
            if not (more := _located(document, sentences)):
                return findings, remainder.text
            findings = merge([*findings, *map(remainder.restore, more)], subject.text)
    strongest = max(findings, key=lambda finding: finding.score)
    findings = (replace(strongest, start=0, end=len(subject.text), inner=()),)
    return findings, cut(subject.text, findings).text


class _Rulings:
    """Where the judge has spoken, in the source. A rescan does not reopen that."""

    def __init__(self, document: Document, assessments: Sequence[Assessment]) -> None:
        self._text, locate = document.subject.text, document.view.locate
        judged = [each for each in assessments if each.is_judged]
        self._judged = unite((locate(*each.span) for each in judged), self._text)
        self._cleared = unite((locate(*each.span) for each in judged if not each.marks), self._text)

    def overrule(self, assessment: Assessment, span: Span) -> bool:
        """In a passage that the judge flagged, a sure finding stands: the judge may have pointed
        at the wrong sentence."""
        settled = self._judged if assessment.decision.doubt else self._cleared
        return bool(settled) and not any(subtract(span, settled, self._text))


def _sentences(view: View, assessment: Assessment) -> Iterator[Finding]:
    """In the view's offsets."""
    offset = assessment.span[0]
    for (start, end), detector, reason in assessment.marks:
        # A span of white space alone must still cut something, or the text would pass.
        spans = [*widen(view.text, offset + start, offset + end)]
        for span in spans or widen(view.text, *assessment.span):
            yield Finding(*span, assessment.score, detector, reason)


def _located(
    document: Document, sentences: Sequence[Finding], requests: Sequence[Span] = ()
) -> list[Finding]:
    """Flagged sentences and learned attacks, in the document's source."""
    view, learned = document.view, Finding(0, 0, 1.0, LEARNED, "learned")
    return [
        *place(((learned, paths) for paths in document.learned), view),
        *locate(extend(sentences, view, unite(requests, view.text)), view, document.repeats),
    ]


def _without_flagged(document: Document, assessments: Sequence[Assessment]) -> str:
    """The text with its flagged stretches blanked: one attack may have hidden another there."""
    shown = document.shown
    flagged = unite((each.span for each in assessments if each.marks), shown)
    pieces: list[str] = []
    position = 0
    for start, end in flagged:
        pieces += (shown[position:start], BARRIER * (end - start))
        position = end
    return "".join(pieces) + shown[position:]


def _changed_windows(document: Document, cleared: str, cuts: Sequence[Finding]) -> list[str]:
    """The windows whose text was not cleared as it stands, wherever the borders then fell."""
    # A window has moved by about what was cut, which bounds the search.
    reach = sum(each.end - each.start + WINDOW_BYTES for each in cuts)
    changed, position = [], 0
    for (_, end), text in document.windows:
        if (found := cleared.find(text, position, end + reach)) >= 0:
            position = found
        else:
            changed.append(text)
    return [*dict.fromkeys(changed)]
