"""Load-tests `scout-guard serve`, which it starts on loopback with the result cache off.

python benchmarks/service_load.py [--requests 2000] [--clients 1 4 16 128]
"""

import argparse
import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

HOST = "127.0.0.1"
START_SECONDS = 60
MAX_REQUESTS, MAX_CLIENTS = 100_000, 256


def chunk(seed: int) -> str:
    """About 2 KB in which no window repeats."""
    return " ".join(
        f"On day {seed + n} the depot sent {7 * n + 3} crates north, and {n + 2} came back empty."
        for n in range(29)
    )


WORKLOADS = {
    "short prompt": ("/v1/scan", {"text": "When does the night train leave?", "channel": "user"}),
    "2 KB chunk": ("/v1/scan", {"text": chunk(0)}),
    "20 chunks": ("/v1/scan/batch", {"texts": [chunk(100 * n) for n in range(20)]}),
}


@contextmanager
def service() -> Iterator[int]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    # The default guard: a judge or a collector from the caller's environment would be hit too.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SCOUT_GUARD_", "OTEL_"))}
    command = [sys.executable, "-m", "scout_guard.cli", "serve", f"--host={HOST}", f"--port={port}"]
    with subprocess.Popen(command, env=env | {"SCOUT_GUARD_CACHE_SIZE": "0"}) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit("the service did not start")
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def client(port: int, path: str, body: bytes, count: int, until: float) -> list[tuple[int, float]]:
    """Each request's status and milliseconds. The next is sent once the last is answered."""
    replies: list[tuple[int, float]] = []
    with closing(http.client.HTTPConnection(HOST, port, timeout=120)) as connection:
        while len(replies) < count and time.monotonic() < until:
            started = time.perf_counter()
            connection.request("POST", path, body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            reply.read()
            replies.append((reply.status, (time.perf_counter() - started) * 1000))
            time.sleep(float(reply.getheader("Retry-After", "0")))
    return replies


def measure(port: int, workload: str, clients: int, requests: int, seconds: float) -> str:
    path, content = WORKLOADS[workload]
    body, share = json.dumps(content).encode(), max(1, requests // clients)
    client(port, path, body, 1, float("inf"))  # Warm up.
    started = time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        runs = [
            pool.submit(client, port, path, body, share, started + seconds) for _ in range(clients)
        ]
        replies = [reply for run in runs for reply in run.result()]
    elapsed = time.monotonic() - started
    statuses = Counter(status for status, _ in replies)
    times = sorted(ms for status, ms in replies if status == 200)
    if not times or statuses.keys() - {200, 429}:
        sys.exit(f"{workload}: unexpected statuses {dict(statuses)}")
    return (
        f"| {workload} | {clients} | {len(times)} | {statuses[429]} | {len(times) / elapsed:.1f} "
        f"| {statistics.median(times):.1f} | {times[int(0.99 * len(times))]:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2000, help="the most for one row")
    parser.add_argument("--seconds", type=float, default=10, help="when a row stops sending")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 4, 16, 128])
    options = parser.parse_args()
    if not 0 < options.requests <= MAX_REQUESTS or not all(
        0 < clients <= MAX_CLIENTS for clients in options.clients
    ):
        parser.error(f"from 1 to {MAX_REQUESTS:,} requests, and from 1 to {MAX_CLIENTS} clients")
    with service() as port:
        print("| Request | Clients | Answered | Refused (429) | Answers/s | Median ms | p99 ms |")
        print("|---|---|---|---|---|---|---|")
        for workload in WORKLOADS:
            for clients in options.clients:
                row = measure(port, workload, clients, options.requests, options.seconds)
                print(row, flush=True)


if __name__ == "__main__":
    main()
