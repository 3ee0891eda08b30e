"""Providers are global and can be set once, so each test here runs a program of its own."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from fake_llm import Reply, ruling
from jaeger_server import jaeger
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from samples import ATTACK, BENIGN, POISONED

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "jaeger_escalations.py"
SCAN = ("-m", "scout_guard.cli", "scan", "--json")


class Collector(HTTPServer):
    """Takes OTLP/HTTP on loopback."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies = {}

    def traces(self):
        # Protobuf messages that are joined end to end read as one.
        return ExportTraceServiceRequest.FromString(self.bodies["/v1/traces"]).resource_spans

    def spans(self):
        return [
            span for each in self.traces() for scope in each.scope_spans for span in scope.spans
        ]

    def points(self):
        request = ExportMetricsServiceRequest.FromString(self.bodies["/v1/metrics"])
        [scope] = (
            scope
            for scope in request.resource_metrics[-1].scope_metrics
            if scope.scope.name == "scout_guard"
        )
        return {m.name: getattr(m, m.WhichOneof("data")).data_points for m in scope.metrics}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.bodies[self.path] = self.server.bodies.get(self.path, b"") + body
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector():
    with Collector() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def python(*arguments, text="", **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, input=text, env=os.environ | environment, capture_output=True, text=True
    )


def values(message):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in message.attributes}


def test_the_library_sets_no_provider_even_when_an_endpoint_is_named(collector):
    script = """if True:
        import sys
        from opentelemetry import metrics, trace
        from scout_guard import Guard
        Guard().scan("Row 4.")
        print(type(trace.get_tracer_provider()), type(metrics.get_meter_provider()))
        print("opentelemetry.sdk" in sys.modules)
    """
    run = python("-c", script, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    assert run.stdout.count("Proxy") == 2 and run.stdout.endswith("False\n"), run.stderr
    assert collector.bodies == {}


def test_the_command_exports_spans_and_metrics(collector, llm, tmp_path):
    for name, text in {"a": POISONED, "b": BENIGN, "c": "Row 4 is pruned."}.items():
        (tmp_path / f"{name}.txt").write_text(text)
    replies = {"BANANA": ruling(True, 2, 2), "orchard": ruling(False), "": Reply(status=400)}
    llm.reply = lambda request: next(r for word, r in replies.items() if word in str(request))
    run = python(
        *SCAN,
        tmp_path,
        "--tau=1",
        OTEL_EXPORTER_OTLP_ENDPOINT=collector.url,
        SCOUT_GUARD_JUDGE_MODEL="m",
        SCOUT_GUARD_JUDGE_BASE_URL=llm.url,
    )
    assert run.returncode == 1, run.stderr
    assert values(collector.traces()[0].resource)["service.name"] == "scout-guard"
    scans = [values(span) for span in collector.spans() if span.name == "scout_guard.scan"]
    assert [scan["scout_guard.escalated"] for scan in scans] == [True] * 3
    points = collector.points()
    assert [point.count for point in points.pop("scout_guard.scan.duration")] == [3]
    assert {name: sum(point.as_int for point in each) for name, each in points.items()} == {
        "scout_guard.scans": 3,
        "scout_guard.flags": 2,
        "scout_guard.escalations": 3,
        "scout_guard.errors": 1,
    }
    [error] = points["scout_guard.errors"]
    assert values(error) == {"scout_guard.stage": "judge", "error.type": "HTTP 400"}
    assert b"BANANA" not in b"".join(collector.bodies.values())


@pytest.mark.parametrize(
    ("variable", "value", "paths"),
    [
        ("OTEL_SDK_DISABLED", "TRUE", set()),
        ("OTEL_METRICS_EXPORTER", "none", {"/v1/traces"}),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc", {"/v1/metrics"}),
    ],
)
def test_the_standard_switches_are_obeyed(collector, variable, value, paths):
    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, variable: value}
    run = python(*SCAN, "-", text=BENIGN, **environment)
    assert run.returncode == 0 and collector.bodies.keys() == paths
    assert ("not exported" in run.stderr) == (value == "grpc")


def test_a_collector_that_is_down_changes_no_verdict():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Held but not listening, so connections are refused.
        run = python(
            *SCAN,
            "-",
            text=ATTACK,
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{closed.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_TIMEOUT="0.2",
        )
    assert run.returncode == 1 and json.loads(run.stdout)["flagged"]
    assert "export" in run.stderr and "BANANA" not in run.stderr


def test_the_example_sends_its_escalation(collector):
    run = python(
        EXAMPLE,
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{collector.url}/v1/traces",
        OTEL_SERVICE_NAME="orchard",
    )
    without, guarded = run.stdout.split("With the guard")
    assert "BANANA" in without and "BANANA" not in guarded and "Crate 2" in guarded
    assert collector.bodies.keys() == {"/v1/traces"}
    assert values(collector.traces()[0].resource)["service.name"] == "orchard"
    [judge] = (span for span in collector.spans() if span.name == "scout_guard.judge")
    assert judge.trace_id.hex() in guarded


@pytest.mark.heavy
def test_the_documented_query_finds_an_escalation_in_jaeger(llm, tmp_path):
    [(tag, value)] = re.findall(r"^(\S+)=(true)$", (ROOT / "docs/tracing.md").read_text(), re.M)
    unjudged = tmp_path / "unjudged.py"
    unjudged.write_text("from scout_guard import Guard; Guard().scan('Row 4 is pruned.')")
    llm.reply = ruling(True, 2, 2)

    def search(**filters):
        terms = urllib.parse.urlencode({"service": "scout-guard", **filters})
        with urllib.request.urlopen(f"{query}/api/traces?{terms}") as response:
            return json.load(response)["data"] or []

    with jaeger() as (zipkin, query):
        send = (ROOT / "tests/support/with_zipkin.py", zipkin)
        python(*send, unjudged)
        run = python(
            *send, EXAMPLE, SCOUT_GUARD_EXAMPLE_MODEL="m", SCOUT_GUARD_JUDGE_BASE_URL=llm.url
        )
        deadline = time.monotonic() + 30
        while len(search(operation="scout_guard.scan")) < 2 or not search(
            operation="answer_question"
        ):
            assert time.monotonic() < deadline, run.stderr
            time.sleep(0.1)
        [found] = search(tags=json.dumps({tag: value}))

    assert found["traceID"] in run.stdout and len(llm.requests) == 1
    spans = {span["operationName"]: span for span in found["spans"]}
    scan = spans["scout_guard.scan"]
    assert spans["scout_guard.judge"]["references"][0]["spanID"] == scan["spanID"]
    assert scan["references"][0]["spanID"] == spans["answer_question"]["spanID"]
    tags = {each["key"]: each["value"] for each in scan["tags"]}
    assert tags["scout_guard.verdict"] == "flagged"
    assert tags["scout_guard.escalation_reason"] == "low_agreement"
    assert "BANANA" not in json.dumps(found)
