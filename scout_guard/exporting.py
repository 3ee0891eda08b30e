"""Sets up the OpenTelemetry SDK for a program. The library itself never calls this."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from opentelemetry import metrics, trace

from scout_guard.errors import requires_extra

_log = logging.getLogger("scout_guard")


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
    exporters = os.environ.get(f"OTEL_{signal}_EXPORTER") or "otlp"
    if (
        not _otlp_setting(signal, "ENDPOINT")
        or "otlp" not in map(str.strip, exporters.lower().split(","))
        or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
    ):
        return False
    if _otlp_setting(signal, "PROTOCOL") not in (None, "", "http/protobuf"):
        _log.warning("%s are not exported: the OTLP protocol must be http/protobuf", signal.lower())
        return False
    return True


def _otlp_setting(signal: str, name: str) -> str | None:
    variable = os.environ.get
    return variable(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or variable(f"OTEL_EXPORTER_OTLP_{name}")
