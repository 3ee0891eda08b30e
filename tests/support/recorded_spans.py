"""Records the library's spans with the real SDK, and leaves the global provider unset."""

from contextlib import contextmanager
from unittest.mock import patch

from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from scout_guard import telemetry


class _Recorder(SpanProcessor):
    def __init__(self):
        self.spans = []

    def on_end(self, span):
        self.spans.append(span)


@contextmanager
def recorded_spans(**provider_options):
    """A list that gains each span as it ends."""
    provider, recorder = TracerProvider(shutdown_on_exit=False, **provider_options), _Recorder()
    provider.add_span_processor(recorder)
    with patch.object(telemetry, "_tracer", provider.get_tracer("scout_guard")):
        yield recorder.spans
