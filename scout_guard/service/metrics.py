"""What `/metrics` shows. Every label is a word of ours, never the caller's."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from scout_guard.enforcement.reports import Report

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


class Metrics:
    """Of one app, in a registry of its own, so that a process can hold several."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, labels, "scout_guard", registry=registry)

        def gauge(name: str, about: str) -> Gauge:
            return Gauge(name, about, (), "scout_guard", registry=registry)

        self.requests = counter("requests", "Requests, by their reply", "endpoint", "status")
        self.checks = counter("checks", "Things checked", "kind", "verdict")
        self.findings = counter("findings", "Injections found", "channel", "reason")
        self.judge_failures = counter("judge_failures", "Checks in which the judge failed", "cause")
        self.held_requests = gauge("held_requests", "Requests being received, queued or checked")
        self.held_bytes = gauge("held_bytes", "The size of the large bodies among them")
        self.duration = Histogram(
            "scout_guard_request_duration_seconds",
            "From a request's arrival to its end",
            ["endpoint"],
            registry=registry,
            buckets=_SECONDS,
        )

    def count_report(self, report: Report) -> None:
        for finding in report.findings:
            self.findings.labels(report.channel, finding.reason).inc()
        if report.result and report.result.route.judge_error:
            self.judge_failures.labels(report.result.route.judge_error).inc()
