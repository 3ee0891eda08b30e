"""Sets up the OpenTelemetry SDK for a program. The library itself never calls this."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from opentelemetry import metrics, trace

from scout_guard.errors import requires_extra


@contextmanager
def export_from_environment() -> Iterator[None]:
    """Export over OTLP/HTTP where the standard `OTEL_*` variables name an endpoint."""
    signals = [signal for signal in ("TRACES", "METRICS") if _is_wanted(signal)]
    if not signals:
        yield
        return
    with requires_extra("otel"):
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

    is_named = "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "") or os.environ.get(
        "OTEL_SERVICE_NAME"
    )
    resource = Resource.create({} if is_named else {"service.name": "scout-guard"})
    with ExitStack() as stack:
        if "TRACES" in signals:
            tracer_provider = TracerProvider(resource=resource, shutdown_on_exit=False)
            tracer_provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
            trace.set_tracer_provider(tracer_provider)
            stack.callback(tracer_provider.shutdown)
        if "METRICS" in signals:
            reader = PeriodicExportingMetricReader(OTLPMetricExporter())
            meter_provider = MeterProvider([reader], resource, shutdown_on_exit=False)
            metrics.set_meter_provider(meter_provider)
            stack.callback(meter_provider.shutdown)
        yield


def _is_wanted(signal: str) -> bool:
    variable = os.environ.get
    return (
        bool(
            variable("OTEL_EXPORTER_OTLP_ENDPOINT")
            or variable(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")
        )
        and variable(f"OTEL_{signal}_EXPORTER", "otlp") == "otlp"
        and variable("OTEL_SDK_DISABLED", "").lower() != "true"
    )
