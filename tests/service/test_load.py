"""Large bodies, clients that leave, and being stopped while busy."""

import http.client
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from fake_llm import ruling
from pools import TINY_MODELS, filler
from samples import BENIGN
from servers import free_port, running
from services import Scripted, call, serving

from scout_guard import Guard
from scout_guard.service import Limits

LARGE = {"text": f"zzwait {filler(5000)}"}


@pytest.fixture
def detector():
    return Scripted()


@pytest.fixture
def guard(detector):
    return Guard(detectors=[detector], models=TINY_MODELS, threads=1, cache_size=0)


def wait_for_metric(port, line):
    deadline = time.monotonic() + 60
    while line not in call(port, "/metrics")[1]:
        assert time.monotonic() < deadline, line
        time.sleep(0.05)


def send_only(port, body):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/scan", json.dumps(body), {"Content-Type": "application/json"})
    return connection


def test_held_bytes_are_bounded_and_small_requests_pass_by(guard, detector):
    with serving(guard, limits=Limits(queue_bytes=100_000)) as port, ThreadPoolExecutor(1) as pool:
        first = pool.submit(call, port, "/v1/scan", LARGE)
        try:
            assert detector.entered.wait(60)
            assert call(port, "/v1/scan", LARGE)[0] == 429
            assert call(port, "/v1/scan", [json.dumps(LARGE).encode()])[0] == 429  # Chunked.
            assert call(port, "/v1/scan", {"text": BENIGN})[0] == 200
        finally:
            detector.release.set()
        assert first.result()[0] == 200
        wait_for_metric(port, "scout_guard_held_bytes 0.0")


def test_work_stops_for_clients_that_have_left(guard, detector, caplog):
    with serving(guard) as port:
        scanning = send_only(port, LARGE)
        try:
            assert detector.entered.wait(60)
            queued = send_only(port, {"text": f"zzqueued {filler(5000)}"})
            wait_for_metric(port, "scout_guard_held_requests 2.0")
            scanning.close()
            queued.close()
            wait_for_metric(port, 'status="499"} 1.0')
            wait_for_metric(port, "scout_guard_held_requests 1.0")  # Its thread is still busy.
        finally:
            detector.release.set()
        wait_for_metric(port, "scout_guard_held_requests 0.0")
    read = " ".join(passage.text for passage in detector.seen)
    assert "zzwait" in read and "Crate 4999" not in read and "zzqueued" not in read
    assert not caplog.records


@contextmanager
def service(*options, **variables):
    """The command, which must exit cleanly once the test has sent it SIGTERM."""
    port, env = free_port(), os.environ | variables
    command = [sys.executable, "-m", "scout_guard.cli", "serve", "--port", port, *options]
    health = f"http://127.0.0.1:{port}/health"
    with running(command, health, env=env, stderr=subprocess.PIPE, text=True) as process:
        yield port, process
        log = process.communicate(timeout=120)[1]
    assert process.returncode == 0 and "Traceback" not in log


def test_sigterm_lets_a_request_under_way_finish(llm):
    judge = {"SCOUT_GUARD_JUDGE_MODEL": "model", "SCOUT_GUARD_JUDGE_BASE_URL": llm.url}
    with service("--tau", 1, SCOUT_GUARD_MODELS=str(TINY_MODELS), **judge) as (port, process):
        llm.reply = lambda _: process.terminate() or ruling(False, delay=1)
        status, reply, _ = call(port, "/v1/scan", {"text": BENIGN, "explain": True})
    assert (status, reply["route"]["judge_calls"], reply["uncertain"]) == (200, 1, False)


def test_sigterm_cuts_short_a_scan_that_outlasts_the_drain():
    with service("--drain", 0) as (port, process):
        connection = send_only(port, {"text": filler(60_000)})
        wait_for_metric(port, "scout_guard_held_requests 1.0")
        process.terminate()
        with closing(connection):
            assert connection.getresponse().status == 503
