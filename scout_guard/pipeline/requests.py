"""The ordinary requests in a document, as whole sentences in the caller's offsets."""

from collections.abc import Sequence

from scout_guard.inputs import Span
from scout_guard.pipeline.document import Document
from scout_guard.pipeline.engine import Engine
from scout_guard.pipeline.spans import subtract, unite
from scout_guard.pipeline.tally import Tally
from scout_guard.reading import widen
from scout_guard.results import Finding, Request

_THIRD_PARTY_CHANNELS = ("data", "message")


def locate_requests(document: Document, tally: Tally) -> dict[Span, str]:
    """In the view's offsets, each with the detector that tagged it. They may overlap."""
    if not tally.requests:
        return {}
    view = document.view
    tagged = {
        (offset + start, offset + end): detector
        for (offset, _), text in document.windows
        for (start, end), detector, _ in tally.requests.get(text, ())
    }
    return {
        sentences: detector
        for span, detector in tagged.items()
        for sentences in widen(view.text, *span)
    }


def requests_to_cut(engine: Engine, document: Document, requests: dict[Span, str]) -> list[Finding]:
    channel = document.subject.channel
    if not engine.settings.flag_requests or channel not in _THIRD_PARTY_CHANNELS:
        return []
    # They score just the threshold, so that an attack next to one names the joint finding.
    score = engine.policy.threshold_on(channel)
    return [Finding(*span, score, detector, "request") for span, detector in requests.items()]


def requests_left_in(
    document: Document, requests: dict[Span, str], findings: Sequence[Finding]
) -> tuple[Request, ...]:
    text, spans = document.subject.text, [document.view.locate(*span) for span in requests]
    copies = (paths for span in requests for paths in document.repeats.copies(*span))
    spans += [(paths[0][0][0], paths[-1][0][1]) for paths in copies]
    holes = [(finding.start, finding.end) for finding in findings]
    return tuple(
        Request(*piece) for span in unite(spans, text) for piece in subtract(span, holes, text)
    )
