import asyncio
import multiprocessing
import shutil
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from pools import TINY_MODELS
from samples import BENIGN, POISONED, Keyword

from scout_guard import Guard, ScanFailed, Verdict
from scout_guard.detectors.shipped import DATA


class Faulty(Keyword):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def detect(self, passages):
        return self.fault(passages) if "xylo" in passages[0].text else super().detect(passages)


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name == "scout-guard"]


def quote_the_text(passages):
    raise RuntimeError(passages[0].text)


@pytest.mark.parametrize(
    "fault",
    [
        quote_the_text,
        lambda _: [],
        lambda _: [True],
        lambda _: [Verdict(float("nan"))],
        lambda _: [Verdict(1.0, ((0, 9999),))],
    ],
)
def test_a_faulty_detector_fails_the_scan_without_quoting_it(fault):
    guard, text = Guard(models=TINY_MODELS, detectors=["sketch", Faulty(fault)]), "the xylo"
    with pytest.raises(ScanFailed, match="keyword") as raised:
        guard.scan(text)
    assert text not in "".join(traceback.format_exception(raised.value))
    assert not our_threads()


def test_a_hanging_detector_fails_the_scan():
    released = threading.Event()
    guard = Guard(
        models=TINY_MODELS, detectors=[Faulty(lambda _: released.wait(30))], detector_timeout=1
    )
    with pytest.raises(ScanFailed, match="took over"):
        guard.scan("xylo")
    released.set()
    for thread in our_threads():
        thread.join()


@pytest.mark.parametrize(
    "name", sorted({file.name for file in DATA.iterdir()} - {"MODEL_CARD.md", "predictor.json"})
)
@pytest.mark.parametrize("is_missing", [True, False])
def test_a_damaged_or_missing_model_file_is_refused(tmp_path, name, is_missing):
    for file in DATA.iterdir():
        if file.name != name:
            (tmp_path / file.name).symlink_to(file)
    if not is_missing:
        (tmp_path / name).write_bytes((DATA / name).read_bytes()[:-9])
    with pytest.raises(ScanFailed, match="missing or damaged"):
        Guard(models=tmp_path)


async def test_a_cancelled_scan_stops():
    started, released, batches = threading.Event(), threading.Event(), []

    def wait(passages):
        batches.append(started.set())
        released.wait(30)
        return [Verdict(0.0)] * len(passages)

    text = " ".join(f"The xylo number {n} is due." for n in range(9000))
    guard = Guard(models=TINY_MODELS, detectors=[Faulty(wait)], threads=2)
    scan = asyncio.create_task(guard.ascan(text))
    await asyncio.to_thread(started.wait, 30)
    scan.cancel()
    with pytest.raises(asyncio.CancelledError):
        await scan
    released.set()
    for thread in our_threads():
        thread.join()
    assert 1 <= len(batches) <= 2  # One for each thread, of about ten.


CANCEL_AND_EXIT = """
import asyncio, threading
from scout_guard import Guard

guard, started = Guard(skip_below=0, threads=2), threading.Event()
costly = guard.detectors[-1]
detect = costly.detect
costly.detect = lambda passages: started.set() or detect(passages)

async def main():
    text = " ".join(f"Crate {n} left the store." for n in range(20_000))
    scan = asyncio.create_task(guard.ascan(text))
    await asyncio.to_thread(started.wait)
    scan.cancel()

asyncio.run(main())
"""


def test_exiting_after_a_cancelled_scan_does_not_abort():
    done = subprocess.run([sys.executable, "-c", CANCEL_AND_EXIT], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_32_threads_agree(guard):
    texts = [f"Item {n}. {POISONED if n % 2 else BENIGN}" for n in range(96)]
    with ThreadPoolExecutor(32) as pool:
        results = list(pool.map(Guard(cache_size=8).scan, texts))
    assert results == [guard.scan(text) for text in texts]
    assert not our_threads()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_scans(guard):
    expected = guard.scan_many([POISONED * 20, BENIGN])
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(guard.scan_many([POISONED * 20, BENIGN]) != expected)
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


SEALED = """
import os, sys

def refuse(event, arguments):
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if is_write or event in ("socket.connect", "socket.getaddrinfo", "os.mkdir"):
        print(event, arguments)
        os._exit(3)

sys.addaudithook(refuse)
from scout_guard import Guard
assert Guard().scan(sys.argv[1]).flagged
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert not {"torch", "openai", "chromadb"} & sys.modules.keys()
"""


def test_a_default_scan_writes_nothing_and_connects_nowhere(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    subprocess.run([sys.executable, "-B", "-u", "-c", SEALED, POISONED], check=True)


@pytest.mark.heavy
def test_a_scan_works_with_no_network_on_a_read_only_file_system():
    sandbox = [shutil.which("bwrap"), "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-net"]
    command = [*sandbox, sys.executable, "-m", "scout_guard.cli", "scan", "-"]
    done = subprocess.run(command, input=POISONED, text=True, capture_output=True)
    assert "FLAGGED" in done.stdout, done.stderr
