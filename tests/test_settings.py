import pytest

from scout_guard import ConfigurationError, Guard, Settings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_arguments_beat_variables_which_beat_the_file(tmp_path, monkeypatch, encoding):
    file = tmp_path / "settings.toml"
    file.write_text("tau = 0.6\r\nthreshold = 0.6\r\nomega = 0.1\r\n", encoding=encoding)
    monkeypatch.setenv("SCOUT_GUARD_CONFIG", str(file))
    monkeypatch.setenv("SCOUT_GUARD_TAU", "0.7")
    monkeypatch.setenv("SCOUT_GUARD_THRESHOLD", "0.7")
    settings = Guard(tau=0.8).settings
    assert (settings.tau, settings.threshold, settings.omega) == (0.8, 0.7, 0.1)


def test_no_file_is_read_unless_named(tmp_path, monkeypatch):
    (tmp_path / "scout-guard.toml").write_text("threshold = 0.99")
    monkeypatch.chdir(tmp_path)
    assert Settings.load().threshold == 0.5


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"tau": 2}, "tau"),
        ({"treshold": 0.4}, "treshold"),
        ({"config": "absent.toml"}, "absent.toml"),
        ({"detectors": []}, "detectors"),
        ({"judge_base_url": "http://127.0.0.1:1"}, "model"),
    ],
)
def test_a_bad_setting_is_named(options, named):
    with pytest.raises(ConfigurationError, match=named):
        Guard(**options)
