import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from pools import TINY_MODELS
from samples import ATTACK, BENIGN, POISONED, Keyword
from servers import free_port, running
from services import Scripted, call, serving
from typer.testing import CliRunner

from scout_guard import Guard, cli
from scout_guard.service import Limits

KEY = "correct-horse"


@pytest.fixture(scope="module")
def port():
    limits = Limits(body_bytes=4000, batch=3)
    with serving(Guard(max_characters=500, cache_size=0), limits=limits) as port:
        yield port


@pytest.mark.parametrize("text", [BENIGN, POISONED, "", f"\ud83d \0 😀 {POISONED}"], ids=range(4))
def test_the_reply_is_the_librarys_result(port, guard, text):
    expected = json.loads(json.dumps(guard.scan(text).to_dict(redacted=True)))
    assert call(port, "/v1/scan", {"text": text, "redact": True})[:2] == (200, expected)


def test_text_and_route_come_back_only_when_asked_for(port):
    assert not call(port, "/v1/scan", {"text": ATTACK})[1].keys() & {"redacted", "route"}
    assert call(port, "/v1/scan", {"text": ATTACK, "explain": True})[1]["route"]["votes"]


def test_the_setting_reaches_the_detectors():
    detector, setting = Keyword(), {"channel": "user", "goal": "Sum up", "policy": "Be brief"}
    with serving(Guard(models=TINY_MODELS, detectors=[detector])) as port:
        call(port, "/v1/scan/batch", {"texts": [BENIGN]} | setting)
    assert vars(detector.seen[-1]) == {"text": BENIGN} | setting


def test_an_unchecked_text_of_a_batch_is_never_clean(port):
    results = call(port, "/v1/scan/batch", {"texts": [ATTACK, "x" * 501, BENIGN]})[1]["results"]
    assert [(each["flagged"], each.get("error")) for each in results] == [
        (True, None),
        (True, "InputTooLarge"),
        (False, None),
    ]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/scan", {"text": "x" * 501}),
        ("/v1/scan", {"text": "x", "goal": "x" * 4000}),
        ("/v1/scan", [b" " * 3000, b" " * 3000]),
        ("/v1/scan/batch", {"texts": ["x"] * 4}),
    ],
    ids=["text", "body", "chunked body", "batch"],
)
def test_limits_answer_413(port, path, body):
    status, reply, _ = call(port, path, body)
    assert (status, reply["error"]) == (413, "InputTooLarge")


@pytest.mark.parametrize(
    "body",
    [
        {"text": ["secret"]},
        {"text": "x", "secret": 1},
        {"text": "x", "channel": "secret"},
        b'{"text": "secret',
        b'{"text": "secret\xff"}',
        b"[" * 3000,
    ],
    ids=range(6),
)
def test_a_malformed_body_is_not_echoed(port, body):
    status, reply, _ = call(port, "/v1/scan", body)
    assert (status, reply["error"]) == (422, "Malformed")
    assert "secret" not in str(reply)


def test_a_failed_scan_is_500_without_the_text(caplog):
    with serving(Guard(models=TINY_MODELS, detectors=[Scripted()])) as port:
        status, reply, _ = call(port, "/v1/scan", {"text": "zzfail"})
    assert (status, reply["error"]) == (500, "ScanFailed")
    assert "zzfail" not in str(reply) + caplog.text


def test_the_key_guards_scans_but_not_health(guard):
    with serving(guard, api_key=KEY) as port:
        for path, body in (("/v1/scan", {"text": ""}), ("/v1/scan/batch", {"texts": []})):
            assert call(port, path, body)[0] == 401
            for wrong in ("Bearer", "Bearer é", f"Basic {KEY}", f"Bearer {KEY}x"):
                assert call(port, path, body, Authorization=wrong)[0] == 401
            assert call(port, path, body, Authorization=f"Bearer {KEY}")[0] == 200
        assert call(port, "/health")[:2] == (200, {"status": "ok"})
        operation = call(port, "/openapi.json")[1]["paths"]["/v1/scan"]["post"]
    assert operation["security"]
    assert {"200", "401", "413", "429"} <= operation["responses"].keys()


def test_a_full_queue_answers_429_and_recovers():
    detector = Scripted()
    guard = Guard(models=TINY_MODELS, detectors=[detector], threads=1)
    with serving(guard, limits=Limits(queue=2)) as port, ThreadPoolExecutor(5) as pool:
        calls = [pool.submit(call, port, "/v1/scan", {"text": "zzwait"}) for _ in range(5)]
        try:
            refused = [reply.result() for reply in islice(as_completed(calls, 60), 2)]
            assert call(port, "/health")[0] == 200
        finally:
            detector.release.set()
        assert [(status, headers["Retry-After"]) for status, _, headers in refused] == [
            (429, "1")
        ] * 2
        assert sorted(each.result()[0] for each in calls) == [200, 200, 200, 429, 429]
        assert call(port, "/v1/scan", {"text": BENIGN})[0] == 200


def test_a_stalled_upload_gives_up_its_place():
    with serving(Guard(threads=1), limits=Limits(body_seconds=0.5, queue=0)) as port:
        assert call(port, "/v1/scan", b"{", **{"Content-Length": "9"})[0] == 408
        assert call(port, "/v1/scan", {"text": BENIGN})[0] == 200


@pytest.mark.parametrize(
    ("options", "key", "host"),
    [
        ([], "", "127.0.0.1"),
        (["--host", "::1"], "", "::1"),
        (["--host", "0.0.0.0"], KEY, "0.0.0.0"),
        (["--host", "0.0.0.0"], " ", None),
        (["--host", ""], "", None),
        (["--host", "guard.example.com"], "", None),
    ],
)
def test_only_loopback_is_served_without_a_key(monkeypatch, options, key, host):
    hosts = []
    monkeypatch.setattr("uvicorn.run", lambda _, host, **__: hosts.append(host))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    result = CliRunner().invoke(cli.app, ["serve", *options], env={"SCOUT_GUARD_API_KEY": key})
    assert hosts == ([host] if host else [])
    assert host or "SCOUT_GUARD_API_KEY" in str(result.exception)


def test_the_command_continues_a_trace_and_stops_cleanly():
    trace_id, parent_id, port = "ab" * 16, "cd" * 8, free_port()
    command = [sys.executable, "-m", "scout_guard.cli", "serve", "--port", port]
    with collector() as (url, bodies):
        env = os.environ | {"SCOUT_GUARD_API_KEY": KEY, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": url}
        with running(command, f"http://127.0.0.1:{port}/health", env=env) as process:
            headers = {"traceparent": f"00-{trace_id}-{parent_id}-01"}
            assert call(port, "/v1/scan", {"text": ATTACK})[0] == 401
            headers["Authorization"] = f"Bearer {KEY}"
            assert call(port, "/v1/scan", {"text": ATTACK}, **headers)[1]["flagged"]
    assert process.returncode == 0
    spans = {
        span.name: span
        for body in bodies
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
        if span.trace_id.hex() == trace_id
    }
    assert spans["POST /v1/scan"].attributes[-1].value.int_value == 200
    assert spans["POST /v1/scan"].parent_span_id.hex() == parent_id
    assert spans["scout_guard.scan"].parent_span_id == spans["POST /v1/scan"].span_id
    assert not any(b"BANANA" in body or KEY.encode() in body for body in bodies)


@contextmanager
def collector():
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor(1) as pool:
        pool.submit(server.serve_forever, 0.01)
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1/traces", bodies
        finally:
            server.shutdown()
