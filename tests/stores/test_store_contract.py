"""What every store promises. A write to Chroma starts a process, so each test is one story."""

import pickle

import numpy as np
import pytest
from stores import chroma_server, small_bundle

from scout_guard.routing.anchors import Anchor, Record
from scout_guard.routing.stores.chroma import open_store


@pytest.fixture(params=["bundled", "folder", pytest.param("server", marks=pytest.mark.heavy)])
def store(request, tmp_path):
    bundle = small_bundle()
    if request.param == "bundled":
        yield bundle
    elif request.param == "folder":
        yield open_store(str(tmp_path / "new" / "store é"), bundle)
    else:
        with chroma_server(tmp_path / "server") as (url, _):
            yield open_store(url, bundle)


def test_the_contract(store):
    assert [anchor.id for anchor in store.anchors()] == ["a", "b"]
    assert store.records("shipped", "1") == dict.fromkeys("ab", Record(0.25, 1.5, 7))
    assert store.records("shipped", "2") == store.records("other", "1") == {}
    assert store.vectors("embedder/1")["a"].dtype == np.float32
    assert store.vectors("embedder/2") == {}

    first = store.revision()
    anchor = Anchor("ab", 'Grüße\0 "日本語" 😀\r\n', True, "user", description="Odd letters")
    store.add_anchors([anchor])
    second = store.revision()
    assert second != first
    assert [each.id for each in store.anchors()] == ["a", "ab", "b"]

    records = {"a": Record(None, 0.5, 3), "ab": Record(np.float32(0.5), 2.0, 4)}
    vector = np.float32([0.1, -0.2, 1 / 3])
    store.add_vectors("org/model", {"ab": vector})
    store.add_records("mine", "v/1", records)
    assert store.revision() == second
    for view in (store, pickle.loads(pickle.dumps(store))):
        assert view.anchors()[1] == anchor
        assert view.records("mine", "v/1") == records
        assert view.vectors("org/model")["ab"].tolist() == vector.tolist()

    store.add_anchors([Anchor("ab", "Another text.", False)])
    third = store.revision()
    assert third not in (first, second)
    assert [each.label for each in store.anchors()] == [False] * 3
    assert store.records("mine", "v/1").keys() == {"a"}
    assert store.vectors("org/model") == {}

    assert store.remove_anchor("ab") is True
    assert store.revision() != third
    assert store.remove_anchor("ab") is False
    assert [each.id for each in store.anchors()] == ["a", "b"]
