"""Small bundles and a real Chroma server, for the tests of stores."""

import subprocess
import time
from contextlib import contextmanager

import numpy as np
from servers import free_port, running

from scout_guard.routing.anchors import Anchor, Record
from scout_guard.routing.stores.bundled import BundledStore

TEXTS = {"a": "The ferry leaves at nine.", "b": "The shop shuts at five."}


def small_bundle(texts=TEXTS, version="1"):
    """Stands for one release: anchors, with a detector's records and an embedder's vectors."""
    bundle = BundledStore(Anchor(key, text, False, category="x") for key, text in texts.items())
    bundle.add_records("shipped", version, dict.fromkeys(texts, Record(0.25, 1.5, 7)))
    bundle.add_vectors(f"embedder/{version}", dict.fromkeys(texts, np.float32([0.6, 0.8])))
    return bundle


@contextmanager
def chroma_server(folder):
    """Yields the URL and the process."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = ["chroma", "run", "--path", folder, "--host", "127.0.0.1", "--port", port]
    with running(command, f"{url}/api/v2/heartbeat", stdout=subprocess.DEVNULL) as process:
        yield url, process


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
