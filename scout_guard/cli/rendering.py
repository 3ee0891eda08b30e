"""A scan's result for a person at a terminal."""

from collections.abc import Iterator

from scout_guard.cli.common import printable
from scout_guard.results import Route, ScanResult

_CONTEXT = 40
_LONGEST_FINDING = 400


def describe(name: str, text: str, result: ScanResult) -> Iterator[str]:
    name = printable(name)
    notes = [f"score {result.score:.2f}"]
    if result.uncertain:
        notes.append(f"uncertain: {result.route.judge_error or 'no judge is set'}")
    if result.unread:
        notes.append(f"not checked: {printable(', '.join(part.kind for part in result.unread))}")
    yield f"{name}: {'FLAGGED' if result.flagged else 'clean'} ({'; '.join(notes)})"

    line, counted = 1, 0
    for finding in result.findings:
        start, end = finding.start, finding.end
        line += text.count("\n", counted, start)
        counted, column = start, start - text.rfind("\n", 0, start)
        before = text[max(start - column + 1, start - _CONTEXT) : start]
        after = text[end : end + _CONTEXT].partition("\n")[0].rstrip()
        found = text[start : min(end, start + _LONGEST_FINDING)] + "..." * (
            end - start > _LONGEST_FINDING
        )
        yield f"  {name}:{line}:{column}: {finding.detector} {finding.score:.2f}"
        yield f"    {printable(before.lstrip())}>>>{printable(found)}<<<{printable(after)}"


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
