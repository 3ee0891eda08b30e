"""A real Jaeger with every port on loopback."""

import os
import subprocess
from contextlib import contextmanager

from servers import free_port, running

_LISTENERS = (
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "collector.zipkin.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
    "query.http-server.host-port",
)


@contextmanager
def jaeger():
    """The URL that takes Zipkin spans, and the URL of the query API and the UI."""
    ports = set()
    while len(ports) < len(_LISTENERS):
        ports.add(free_port())
    at = {flag: f"127.0.0.1:{port}" for flag, port in zip(_LISTENERS, ports, strict=True)}
    at["reporter.grpc.host-port"] = at["collector.grpc-server.host-port"]
    query = f"http://{at['query.http-server.host-port']}"
    with running(
        ["jaeger-all-in-one", *(f"--{flag}={address}" for flag, address in at.items())],
        f"{query}/api/services",
        env=os.environ | {"JAEGER_DISABLED": "true"},  # Or it traces itself.
        stderr=subprocess.DEVNULL,
    ):
        yield f"http://{at['collector.zipkin.host-port']}/api/v2/spans", query
