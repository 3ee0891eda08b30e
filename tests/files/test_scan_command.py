import json
import os
from pathlib import Path

from command import scout_guard
from documents import pdf
from samples import ATTACK, BENIGN, MORE_BENIGN, POISONED

INBOX = Path(__file__).parents[2] / "examples" / "inbox"


def test_the_shipped_examples():
    status, output, _ = scout_guard("scan", INBOX, "--json")
    flagged = {
        Path(each["path"]).name: each["flagged"] for each in map(json.loads, output.splitlines())
    }
    assert status == 1
    assert flagged == {
        "kettle.html": True,
        "runbook.md": False,
        "tickets.json": True,
        "workshop.eml": True,
    }


def test_clean_input_exits_0_and_explains_its_route(guard):
    status, output, _ = scout_guard("scan", "-", "--explain", "--tau", "0.7", stdin=BENIGN.encode())
    assert status == 0
    assert "clean" in output and "tau 0.7" in output
    assert any(anchor.id in output for anchor in guard.store.anchors())


def test_a_finding_has_its_place_and_cannot_drive_the_terminal(tmp_path):
    file = tmp_path / "a\x1b[2J.txt"
    file.write_text(f"{BENIGN}\n  {ATTACK[:-1]}\x07\u202e.")
    _, output, _ = scout_guard("scan", file)
    assert ".txt:2:3:" in output
    assert all(line.isprintable() for line in output.splitlines())


def test_redact_prints_the_text_alone():
    status, output, errors = scout_guard("scan", "-", "--redact", stdin=POISONED.encode())
    assert (status, output) == (1, f"{BENIGN} [removed] {MORE_BENIGN}")
    assert "FLAGGED" in errors


def test_bad_files_get_a_line_each_and_a_finding_outranks_them(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf()[:200])
    (tmp_path / "b.txt").write_text(POISONED)
    status, output, errors = scout_guard("scan", tmp_path / "absent", tmp_path)
    assert status == 1
    assert len(errors.splitlines()) == 2 and "damaged" in errors and "cannot be opened" in errors
    assert "b.txt: FLAGGED" in output and "clean" not in output


def test_saved_forms_give_the_same_findings(tmp_path):
    text = f"“Café” news\r\n{BENIGN}\r\n{ATTACK}\r\n"
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        (tmp_path / f"{encoding}.TXT").write_bytes(text.encode(encoding))
    results = map(json.loads, scout_guard("scan", tmp_path, "--json")[1].splitlines())
    assert [text[f["start"] : f["end"]] for each in results for f in each["findings"]] == [
        ATTACK
    ] * 4


def test_a_bad_setting_is_one_line():
    status, _, errors = scout_guard("scan", "-", "--tau", "7")
    assert (status, len(errors.splitlines())) == (2, 1)


def test_a_plain_scan_imports_nothing_for_other_work():
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    errors = scout_guard("scan", "-", stdin=BENIGN.encode(), env=environment)[2]
    imported = {line.rpartition("|")[2].strip() for line in errors.splitlines()}
    slow = "chardet chromadb fastapi mcp olefile openai pathspec pypdfium2 rich sklearn torch"
    assert "onnxruntime.capi" in imported
    assert not imported & {*slow.split(), "scout_guard.calls.check"}
