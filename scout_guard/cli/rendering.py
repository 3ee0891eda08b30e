"""A scan's result for a person at a terminal."""

from collections.abc import Iterator, Mapping

from scout_guard.cli.common import printable
from scout_guard.cli.file_reports import FLAGGED, UNCHECKED, FileReport, Sighting
from scout_guard.pipeline.files import FileScanResult
from scout_guard.results import Route

_CONTEXT = 40
_LONGEST_FINDING = 400


def describe(report: FileReport) -> Iterator[str]:
    if not (result := report.result):
        return
    name, kinds = printable(str(report.path)), unread_kinds(report)
    if kinds and not result.text.strip() and not report.error:
        yield f"{name}: not checked ({kinds})"
        return
    notes = [f"score {result.score:.2f}"]
    if report.channel != "data":
        notes.append(f"as {report.channel}")
    if report.accepted:
        notes.append(f"{len(report.accepted)} accepted")
    if result.uncertain:
        notes.append(f"uncertain: {_doubt(result.route)}")
    if kinds:
        notes.append(f"not checked: {kinds}")
    verdict = {FLAGGED: "FLAGGED", UNCHECKED: "NOT CHECKED"}.get(report.status, "clean")
    yield f"{name}: {verdict} ({'; '.join(notes)})"
    for sighting in report.sightings:
        finding = sighting.finding
        what = f"{finding.reason} ({finding.detector} {finding.score:.2f})"
        yield f"  {name}{_place(sighting, result)}: {what}"
        yield f"    {_excerpt(sighting, result.text)}"


def unread_kinds(report: FileReport) -> str:
    """The images and the like. A document that was not read is the report's error."""
    unread = report.result.unread if report.result else ()
    return ", ".join(dict.fromkeys(part.kind for part in unread if not part.is_document))


def summary(statuses: Mapping[int, int], left_out: int) -> str:
    counts = [f"{statuses[FLAGGED]} flagged"]
    if statuses[UNCHECKED]:
        counts.append(f"{statuses[UNCHECKED]} could not be checked")
    total = sum(statuses.values())
    line = f"{total} file{'s' * (total != 1)}: {', '.join(counts)}"
    return f"{line}; {left_out} more ignored or excluded" if left_out else line


def _doubt(route: Route) -> str:
    if route.judge_error:
        return route.judge_error
    return "judge_max_calls was reached" if route.judge_calls else "no judge is set"


def _place(sighting: Sighting, result: FileScanResult) -> str:
    line = "" if result.is_document else f":{sighting.start.line}:{sighting.start.column}"
    place = sighting.finding.place
    if line and not place.embedded:
        return line
    names = filter(None, [place.member if place.embedded else None, place.sheet])
    return f"{line}, {place}" + "".join(f" ({printable(name[:_CONTEXT])})" for name in names)


def _excerpt(sighting: Sighting, text: str) -> str:
    start, end = sighting.finding.start, sighting.finding.end
    found = sighting.text[:_LONGEST_FINDING] + "..." * (len(sighting.text) > _LONGEST_FINDING)
    if sighting.finding.inner:
        return f"decoded: >>>{printable(found)}<<<"
    before = text[start - min(sighting.start.column - 1, _CONTEXT) : start].lstrip()
    after = text[end : end + _CONTEXT].partition("\n")[0].rstrip()
    return f"{printable(before)}>>>{printable(found)}<<<{printable(after)}"


def explain(route: Route) -> Iterator[str]:
    yield f"  deciding window (of {route.windows}): anchors {', '.join(route.anchors)}"
    for name, forecast in route.predictions.items():
        vote = route.votes.get(name)
        outcome = (
            "" if name not in route.votes else "abstained" if vote is None else f"voted {vote:.3f}"
        )
        yield (
            f"    {name:<10} trust {forecast.trust:.2f}, right {forecast.correctness:.2f}, "
            f"{forecast.latency_ms:.2f} ms  {'skipped' if name in route.skipped else outcome}"
        )
    yield f"  vote {route.vote:.3f}, agreement {route.agreement:.3f}, tau {route.tau:g}"
    yield f"  escalation: {route.escalation or 'none'}, judge calls: {route.judge_calls}"
    yield f"  predictor: {route.predictor}" + (
        f" (LLM: {route.predictor_error})" if route.predictor_error else ""
    )
    yield f"  predicted {route.predicted_ms:.1f} ms, took {route.latency_ms:.1f} ms"
