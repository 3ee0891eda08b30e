"""Spans and metrics, through the OpenTelemetry API alone: the application owns the providers."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from opentelemetry import metrics, trace
from opentelemetry.context import Context

from scout_guard.results import ScanResult

_PREFIX = "scout_guard."
_tracer = trace.get_tracer("scout_guard")
_meter = metrics.get_meter("scout_guard")
_scans = _meter.create_counter("scout_guard.scans", "{scan}", "Texts scanned")
_flags = _meter.create_counter("scout_guard.flags", "{scan}", "Texts flagged")
_escalations = _meter.create_counter("scout_guard.escalations", "{scan}", "Texts sent to the judge")
_errors = _meter.create_counter("scout_guard.errors", "{error}", "Failed scans and model calls")
_duration = _meter.create_histogram(
    "scout_guard.scan.duration",
    "s",
    "Time for one scan",
    explicit_bucket_boundaries_advisory=[0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10],
)

Attribute = str | bool | int | float | tuple[str, ...] | None


def span(name: str, **attributes: Attribute) -> AbstractContextManager[trace.Span]:
    """A span that records only the type of an error, whose message may hold scanned text."""
    current = _tracer.start_span(_PREFIX + name)
    if not current.is_recording() and not current.get_span_context().is_valid:
        return nullcontext(current)  # Tracing is off, and switching contexts is most of the cost.
    return _entered(current, attributes)


@contextmanager
def _entered(current: trace.Span, attributes: dict[str, Attribute]) -> Iterator[trace.Span]:
    with trace.use_span(current, True, record_exception=False, set_status_on_exception=False):
        annotate(current, **attributes)
        try:
            yield current
        except Exception as error:
            mark_failed(current, type(error).__name__)
            raise


def server_span(route: str, caller: Context) -> AbstractContextManager[trace.Span]:
    """The span of a POST to the service, in its caller's trace."""
    return _tracer.start_as_current_span(
        f"POST {route}",
        caller,
        trace.SpanKind.SERVER,
        {"http.request.method": "POST", "http.route": route},
        record_exception=False,
        set_status_on_exception=False,
    )


def record_status(current: trace.Span, status: int) -> None:
    current.set_attribute("http.response.status_code", status)
    if status >= 500:
        mark_failed(current, str(status))


def trace_id() -> str | None:
    """Of the current trace, if there is one."""
    context = trace.get_current_span().get_span_context()
    return trace.format_trace_id(context.trace_id) if context.is_valid else None


def annotate(current: trace.Span, **attributes: Attribute) -> None:
    current.set_attributes({_PREFIX + k: v for k, v in attributes.items() if v is not None})


def mark_failed(current: trace.Span, cause: str) -> None:
    current.set_attribute("error.type", cause)
    current.set_status(trace.StatusCode.ERROR, cause)


def count_error(stage: str, cause: str) -> None:
    _errors.add(1, {_PREFIX + "stage": stage, "error.type": cause})


def record_scan(current: trace.Span, result: ScanResult, channel: str) -> None:
    route, labels = result.route, {_PREFIX + "channel": channel}
    _scans.add(1, labels)
    _duration.record(route.latency_ms / 1000, labels)
    if result.flagged:
        _flags.add(1, labels)
    if route.escalated:
        _escalations.add(1, labels)
    if current.is_recording():
        annotate(
            current,
            verdict="flagged" if result.flagged else "clean",
            score=result.score,
            uncertain=result.uncertain,
            findings=len(result.findings),
            reasons=tuple(sorted({finding.reason for finding in result.findings})),
            requests=len(result.requests),
            unread=len(result.unread),
            vote=route.vote,
            agreement=route.agreement,
            tau=route.tau,
            escalated=route.escalated,
            escalation_reason=route.escalation,
            judge_error=route.judge_error,
            predictor=route.predictor,
            predictor_error=route.predictor_error,
            skipped_detectors=route.skipped,
            windows=route.windows,
            cached=route.cached,
            predicted_latency_ms=route.predicted_ms,
            latency_ms=route.latency_ms,
            **{f"votes.{name}": vote for name, vote in route.votes.items()},
        )
