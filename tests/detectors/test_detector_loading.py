import pytest
from pools import TINY_MODELS
from samples import Keyword
from typer.testing import CliRunner

from scout_guard import ConfigurationError, Guard
from scout_guard.cli import app
from scout_guard.detectors.cards import CARD, Card, Kind
from scout_guard.detectors.loading import load_detector

CUSTOM = """
from samples import Keyword

instance = Keyword(QUINCE=0.9)
number = 3

def factory():
    return instance

def broken():
    raise RuntimeError("no weights")
"""


@pytest.fixture(autouse=True)
def custom_module(tmp_path, monkeypatch):
    (tmp_path / "orchard_detectors.py").write_text(CUSTOM)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("name", ["Keyword", "instance", "factory"])
def test_a_module_gives_a_class_an_instance_or_a_factory(name):
    assert isinstance(load_detector(f"orchard_detectors:{name}"), Keyword)


def test_a_guard_takes_the_spec():
    guard = Guard(models=TINY_MODELS, detectors=["orchard_detectors:factory"])
    assert guard.scan("One QUINCE.").route.votes == {"keyword": 0.9}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("encodr", "unknown detector 'encodr'.*hf:NAME"),
        ("", "unknown detector"),
        ("no/such/folder", "unknown detector"),
        ("orchard_absent:Thing", "No module named 'orchard_absent'"),
        ("orchard_detectors:absent", "no attribute 'absent'"),
        ("orchard_detectors:broken", "no weights"),
        ("orchard_detectors:number", "is not a detector"),
    ],
)
def test_a_bad_spec_is_explained(spec, message):
    with pytest.raises(ConfigurationError, match=message):
        load_detector(spec)


def test_a_damaged_folder_is_refused(tmp_path):
    (tmp_path / "weights.npz").write_bytes(b"cut short")
    Card(kind=Kind.SVM, backbone="b", backbone_digest="0", sha256={"weights.npz": "0"}).write(
        tmp_path
    )
    with pytest.raises(ConfigurationError, match=r"weights\.npz is missing or damaged"):
        load_detector(str(tmp_path))
    (tmp_path / CARD).write_text("{")
    with pytest.raises(ConfigurationError, match=r"detector\.json is missing or damaged"):
        load_detector(str(tmp_path))


@pytest.mark.parametrize("options", [["--detector", "classifier"], ["--backbone", "some/model"]])
def test_train_needs_a_kind_and_a_backbone_together(options):
    result = CliRunner().invoke(app, ["train", "rows.jsonl", "--out", "out", *options])
    assert isinstance(result.exception, ConfigurationError)
    assert "--backbone" in str(result.exception)
