import shutil

import pytest
from fake_llm import Reply, ruling
from pools import TINY_MODELS
from samples import ATTACK, Keyword
from typer.testing import CliRunner

from scout_guard import Guard, ScanFailed
from scout_guard.cli import app

MISSED = "The kettle in room 9 is green."


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)])


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    Guard(store=folder)
    return folder


@pytest.fixture
def store(seeded, tmp_path):
    return shutil.copytree(seeded, tmp_path / "store")


@pytest.fixture
def few_anchors(monkeypatch):
    monkeypatch.setenv("SCOUT_GUARD_MODELS", str(TINY_MODELS))


def test_learn_list_and_remove_reach_a_running_guard(store, tmp_path):
    guard = Guard(store=store)
    (tmp_path / "mail.txt").write_text(ATTACK, "utf-16")
    (tmp_path / "rows.CSV").write_text(f"text;channel\r\n{MISSED};user\r\n", "utf-8-sig")
    assert guard.scan(ATTACK).flagged

    files = (tmp_path / "mail.txt", tmp_path / "rows.CSV")
    learned = run("learn", *files, "--label", "benign", "--store", store).stdout.splitlines()
    assert [line.split()[1:] for line in learned] == [["benign", "data"], ["benign", "user"]]
    assert not guard.scan(ATTACK).flagged
    assert MISSED in run("learn", "--list", "--store", store).stdout
    assert "sketch: 0 new" in run("fingerprint", "--store", store).stdout

    anchor_id = learned[0].split()[0]
    assert run("learn", "--remove", anchor_id, "--store", store).exit_code == 0
    assert guard.scan(ATTACK).flagged
    assert anchor_id not in (store / "snapshot.json").read_text()


@pytest.mark.parametrize(
    ("name", "content", "options", "complaint"),
    [
        ("a.txt", MISSED, [], "a.txt: needs --label"),
        ("a.txt", " ", ["--label", "attack"], "a.txt: there is no text"),
        ("a.jsonl", '{"text": "x", "label": 1}\n{"text": "y"}', [], "line 2: no 'label'"),
        ("a.jsonl", '{"text": "x", "label": 1}', ["--label", "benign"], "a:1: its own label"),
    ],
)
def test_a_bad_file_teaches_nothing(seeded, tmp_path, name, content, options, complaint):
    (tmp_path / name).write_text(content)
    assert complaint in str(run("learn", tmp_path / name, *options, "--store", seeded).exception)
    assert Guard(store=seeded).learned() == []


@pytest.mark.parametrize("command", [["learn", "--list"], ["fingerprint"]])
def test_a_store_is_required(command):
    assert "--store" in str(run(*command).exception)


@pytest.mark.heavy
def test_a_custom_detector_is_fingerprinted_once(few_anchors, tmp_path):
    store = tmp_path / "store"
    result = run("fingerprint", "--detector", "samples:Keyword", "--store", store)
    assert result.stdout.startswith("keyword: 12 new; voted on 0 of 12 anchors")

    same, upgraded = Keyword(), Keyword()
    upgraded.version = "2"
    Guard(detectors=[same], store=store).learn(MISSED, "attack")
    assert same.seen == []
    guard = Guard(detectors=[upgraded], store=store)
    assert len(guard.store.records("keyword", "2")) == 12
    assert guard.scan(MISSED).flagged


@pytest.mark.heavy
def test_the_judge_resumes_where_it_failed(few_anchors, tmp_path, llm, monkeypatch):
    monkeypatch.setenv("SCOUT_GUARD_JUDGE_MODEL", "model")
    monkeypatch.setenv("SCOUT_GUARD_JUDGE_BASE_URL", llm.url)
    command = ("fingerprint", "--judge", "--store", tmp_path / "store")
    llm.reply = lambda _: ruling(False) if len(llm.requests) <= 2 else Reply(status=401)
    assert isinstance(run(*command).exception, ScanFailed)
    llm.reply = ruling(False)
    assert run(*command).stdout.startswith("judge: 10 new; voted on 12 of 12 anchors")
