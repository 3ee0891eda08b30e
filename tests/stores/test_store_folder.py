import json
import logging
import multiprocessing
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from stores import TEXTS, eventually, small_bundle

from scout_guard import ConfigurationError, MissingExtra, StoreUnavailable
from scout_guard.routing.anchors import Anchor, Record
from scout_guard.routing.stores import chroma_worker
from scout_guard.routing.stores.chroma import open_store

LEARNED = Anchor("learned-1", "Mind the gap.", False)


@pytest.fixture
def bundle(tmp_path):
    return small_bundle()


@pytest.fixture
def folder(tmp_path):
    """Written by release 0.1.0: `small_bundle`, LEARNED, and a record of "mine" on each anchor.

    Never write it again: it stands for the stores that users already have.
    """
    with tarfile.open(Path(__file__).with_name("store-format-1.tar.xz")) as archive:
        archive.extractall(tmp_path / "store")
    return tmp_path / "store"


def ids(store):
    return {anchor.id for anchor in store.anchors()}


@pytest.mark.parametrize("snapshot", ["intact", "damaged"])
def test_a_format_1_store_opens(folder, bundle, snapshot):
    if snapshot == "damaged":
        (folder / "snapshot.json").write_text('{"format":1,"sta')
    store = open_store(str(folder), bundle)
    assert store.anchors()[-1] == LEARNED
    assert store.records("mine", "1") == dict.fromkeys(ids(store), Record(0.75, 2.0, 5))


def test_an_upgrade_hides_stale_records_and_keeps_learned_anchors(folder, bundle, tmp_path):
    texts = {"a": TEXTS["a"], "b": "Reworded in this release.", "c": "New in this release."}
    store = open_store(str(folder), small_bundle(texts, version="2"))
    assert {anchor.id: anchor.text for anchor in store.anchors()} == texts | {
        LEARNED.id: LEARNED.text
    }
    assert store.records("mine", "1").keys() == {"a", LEARNED.id}
    assert store.records("shipped", "2").keys() == store.vectors("embedder/2").keys() == {*texts}

    before = (folder / "snapshot.json").read_bytes()
    old_release = open_store(str(folder), bundle)
    assert old_release.records("mine", "1").keys() == ids(old_release) == {"a", "b", LEARNED.id}
    assert (folder / "snapshot.json").read_bytes() == before


def test_a_newer_format_is_refused(folder, bundle):
    (folder / "snapshot.json").write_text('{"format": 2}')
    with pytest.raises(ConfigurationError, match=r"format 2.*upgrade scout-guard"):
        open_store(str(folder), bundle)


def test_a_folder_that_cannot_be_written_still_serves(folder, bundle, caplog):
    (folder / "lock").unlink()
    (folder / "lock").mkdir()  # Fails every write at its first step, even for root.
    store = open_store(str(folder), bundle)
    store.add_records("new", "1", {"a": Record(0.5, 1.0, 2)})
    assert store.records("new", "1").keys() == {"a"}
    assert "kept in memory" in caplog.text
    with pytest.raises(StoreUnavailable) as error:
        store.add_anchors([Anchor("learned-2", "Private words.", True)])
    assert "Private" not in str(error.value)
    assert ids(store) == {"a", "b", LEARNED.id}


def test_a_folder_that_vanishes_warns_once_and_keeps_serving(folder, bundle, caplog):
    store = open_store(str(folder), bundle)
    revision = store.revision()
    shutil.rmtree(folder)
    assert store.revision() == store.revision() == revision
    assert LEARNED in store.anchors()
    assert [record.levelno for record in caplog.records] == [logging.WARNING]


def test_the_missing_extra_is_named(folder, bundle, monkeypatch):
    monkeypatch.setitem(sys.modules, "chromadb", None)
    with pytest.raises(MissingExtra, match="'chroma' extra"):
        open_store(str(folder), bundle)


@pytest.mark.heavy
def test_a_lost_database_is_restored_from_the_snapshot(folder, bundle):
    shutil.rmtree(folder / "chroma")
    open_store(str(folder), bundle).add_anchors([Anchor("learned-2", "Hold the rail.", False)])
    (folder / "snapshot.json").unlink()
    assert ids(open_store(str(folder), bundle)) == {"a", "b", LEARNED.id, "learned-2"}


@pytest.mark.heavy
def test_forks_write_at_once_and_the_parent_sees_it(tmp_path, bundle):
    store = open_store(str(tmp_path / "store"), bundle)
    revision = store.revision()
    anchors = [Anchor(f"learned-{n}", f"Text {n}.", True) for n in range(4)]
    fork = multiprocessing.get_context("fork").Process
    children = [fork(target=store.add_anchors, args=([each],), daemon=True) for each in anchors]
    with store._replica._busy:  # As if a thread of the parent were in the middle of a write.
        for child in children:
            child.start()
    for child in children:
        child.join(120)
    assert [child.exitcode for child in children] == [0] * 4
    assert store.revision() != revision
    assert store.anchors()[2:] == anchors
    (tmp_path / "store" / "snapshot.json").unlink()
    assert open_store(str(tmp_path / "store"), bundle).anchors()[2:] == anchors


@pytest.mark.heavy
def test_a_killed_write_leaves_the_store_usable(folder, bundle):
    vectors = {f"row-{n}": [n, 1.0] for n in range(20_000)}
    request = {"folder": str(folder), "changes": {"vectors/big": vectors}}
    database = folder / "chroma" / "chroma.sqlite3"
    size = database.stat().st_size
    command = [sys.executable, "-P", chroma_worker.__file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as writer:
        print(json.dumps(request), file=writer.stdin, flush=True)
        eventually(lambda: database.stat().st_size > size + 100_000)
        writer.kill()
    assert writer.returncode < 0

    store = open_store(str(folder), bundle)
    assert LEARNED in store.anchors()
    store.add_anchors([Anchor("learned-2", "Hold the rail.", False)])
    assert ids(store) == {"a", "b", LEARNED.id, "learned-2"}
