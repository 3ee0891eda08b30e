"""Real server programs for the heavy tests. `.ci/run` installs them and puts them on PATH."""

import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, health_url, timeout=120, **options):
    process = subprocess.Popen([str(part) for part in command], **options)
    try:
        deadline = time.monotonic() + timeout
        while not _answers(health_url):
            assert process.poll() is None, f"{command[0]} exited"
            assert time.monotonic() < deadline, f"{command[0]} did not start"
            time.sleep(0.1)
        yield process
    finally:
        process.terminate()
        process.wait(30)


def _answers(url):
    try:
        with urllib.request.urlopen(url, timeout=2):
            return True
    except OSError:
        return False
