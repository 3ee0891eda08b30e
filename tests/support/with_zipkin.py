"""Runs a script with its spans sent to a Zipkin port: Jaeger before 1.35 has no OTLP.

python with_zipkin.py URL SCRIPT
"""

import runpy
import sys

from opentelemetry import trace
from opentelemetry.exporter.zipkin.json import ZipkinExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

_, url, script = sys.argv
provider = TracerProvider(resource=Resource.create({"service.name": "scout-guard"}))
provider.add_span_processor(BatchSpanProcessor(ZipkinExporter(endpoint=url)))
trace.set_tracer_provider(provider)
runpy.run_path(script, run_name="__main__")
