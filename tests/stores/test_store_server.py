import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from stores import chroma_server, eventually, small_bundle

from scout_guard import ConfigurationError, Guard, StoreUnavailable
from scout_guard.routing.stores import locations
from scout_guard.routing.stores.chroma import open_store

MISSED = "The kettle in room 9 is green."


@pytest.fixture
def dead_address():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize("form", ["ftp://{}", "http://me:hunter2@{}", "http://{}/?k=hunter2"])
def test_a_bad_url_is_refused_and_not_quoted(form, dead_address, tmp_path):
    with pytest.raises(ConfigurationError, match="HOST:PORT") as error:
        open_store(form.format(dead_address), small_bundle())
    assert "hunter2" not in str(error.value)


def test_a_guard_does_not_start_without_its_server(dead_address):
    with pytest.raises(StoreUnavailable, match="no Chroma server answers"):
        Guard(store=f"http://{dead_address}")


@pytest.mark.heavy
def test_replicas_share_examples_and_outlive_the_server(tmp_path, caplog, monkeypatch):
    threads = set(threading.enumerate())
    with chroma_server(tmp_path) as (url, server):
        with ThreadPoolExecutor() as pool:
            first, second = pool.map(lambda _: Guard(store=url), range(2))
        assert not second.scan(MISSED).flagged
        first.learn(MISSED, "attack")
        assert first.scan(MISSED).flagged
        eventually(lambda: second.scan(MISSED).flagged)

        monkeypatch.setattr(locations, "_POLL_TIMEOUT", 1)
        server.send_signal(signal.SIGSTOP)
        try:
            eventually(lambda: second.scan(MISSED).flagged and "last known" in caplog.text)
        finally:
            server.send_signal(signal.SIGCONT)
    assert second.scan(f"Good morning. {MISSED}").flagged
    with pytest.raises(StoreUnavailable):
        second.learn(MISSED, "benign")
    assert second.scan(MISSED).flagged
    eventually(lambda: set(threading.enumerate()) <= threads)


@pytest.mark.heavy
def test_chroma_holds_what_was_added_and_the_format(tmp_path):
    import chromadb

    bundle = small_bundle()
    with chroma_server(tmp_path / "server") as (url, _):
        open_store(url, bundle).add_anchors(small_bundle({"c": MISSED}).anchors())
        client = chromadb.HttpClient("127.0.0.1", int(url.rpartition(":")[2]))
        counts = {each.metadata.get("shelf"): each.count() for each in client.list_collections()}
        assert counts == {None: 0, "anchors/added": 1}

        header = client.get_collection("scout-guard")
        assert header.metadata["format"] == 1
        header.modify(metadata=header.metadata | {"format": 2})
        with pytest.raises(ConfigurationError, match="format 2"):
            open_store(url, bundle)
