import gzip
import json
import os
import select
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from samples import ATTACK, BENIGN, POISONED

from scout_guard import Guard

pytestmark = pytest.mark.heavy

JOB = Path(__file__).parents[1] / "support" / "ray_job.py"
MISSED = "The kettle in room 9 is green."
TEXTS = [MISSED, "", *(f"Note {n}. {text}" for n in range(15) for text in (BENIGN, POISONED))]
BAD_LINES = {
    b'{"text": "cut off': "not JSON",
    b'{"text": "caf\xe9"}': "not UTF-8",
    b'{"text": 7}': "no string",
    b"[]": "no string",
    json.dumps({"text": "x" * 1001}).encode(): "max_characters",
}


def run_privately(folder):
    """On loopback, with nothing sent out. Returns whether anything tried to fetch a URL."""
    # Without this file, Ray asks the cloud metadata addresses where it runs, statistics on or off.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    # Ray's socket paths are too long for pytest's folders.
    with socket.create_server(("127.0.0.1", 0)) as trap, tempfile.TemporaryDirectory() as short:
        proxy = f"http://127.0.0.1:{trap.getsockname()[1]}"
        env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")} | {
            "HOME": str(folder),
            "RAY_TMPDIR": short,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback only, on Linux too.
            "RAY_USAGE_STATS_ENABLED": "0",
            "http_proxy": proxy,
            "https_proxy": proxy,
            "no_proxy": "127.0.0.1,localhost",
        }
        subprocess.run([sys.executable, JOB, folder], env=env, check=True, timeout=400)
        return bool(select.select([trap], [], [], 0)[0])


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder = tmp_path_factory.mktemp("ray")
    (folder / "jsonl").mkdir()
    good = "\r\n".join(json.dumps({"text": text, f"key{len(text)}": 1}) for text in TEXTS)
    (folder / "jsonl" / "good.jsonl.gz").write_bytes(gzip.compress(good.encode("utf-8-sig")))
    last = json.dumps({"text": f"\ud83d {ATTACK}"}).encode()
    (folder / "jsonl" / "bad.jsonl").write_bytes(b"\n".join([*BAD_LINES, b"", last]))
    pq.write_table(
        pa.table({"id": [0, 1, 2], "body": [BENIGN, None, ATTACK]}), folder / "in.parquet"
    )
    fetched = run_privately(folder)
    rows = sorted(json.loads((folder / "out.json").read_text()), key=lambda row: row["line"])
    return {
        "fetched": fetched,
        "good": [row for row in rows if row["path"].endswith("good.jsonl.gz")],
        "bad": [row for row in rows if row["path"].endswith("bad.jsonl")],
        "table": pq.read_table(folder / "out").sort_by("id").to_pydict(),
    }


def test_results_equal_those_of_one_process(job):
    guard = Guard()
    guard.learn(MISSED, "attack")
    assert [row["text"] for row in job["good"]] == TEXTS
    for row, result in zip(job["good"], guard.scan_many(TEXTS), strict=True):
        expected = json.loads(json.dumps(result.to_dict(redacted=True))) | {"error": None}
        for finding in expected["findings"]:
            del finding["inner"]  # Arrow has no recursive type.
        assert {name: row[f"scan_{name}"] for name in expected} == expected


def test_a_bad_line_is_reported_and_never_clean(job):
    *bad, last = job["bad"]
    for row, (line, cause) in zip(bad, BAD_LINES.items(), strict=True):
        assert cause in row["scan_error"]
        assert (row["scan_flagged"], row["scan_score"], row["scan_redacted"]) == (True, None, None)
        assert row["record"] == line.decode(errors="backslashreplace")
    assert (last["line"], last["scan_flagged"], last["scan_error"]) == (7, True, None)


def test_parquet_keeps_its_rows_and_columns(job):
    assert job["table"]["body"] == [BENIGN, None, ATTACK]
    assert job["table"]["scan_flagged"] == [False, True, True]
    assert job["table"]["scan_error"] == [None, "the row has no text", None]


def test_ray_fetched_nothing(job):
    assert not job["fetched"]
