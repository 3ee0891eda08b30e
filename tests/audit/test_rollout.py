"""Runs the commands of docs/rollout.md as they stand, with the shipped models."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "rollout.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def test_the_walk_through_prints_what_it_says(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    script = 'scout-guard() { python -m scout_guard.cli "$@"; }\n' + "".join(blocks("sh"))
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr

    # Which class a blatant attack gets is up to the models.
    shown = [re.sub(r"  override$", "", line) for line in "".join(blocks("text")).splitlines()]
    assert [line for line in shown if line not in done.stdout] == []
    assert (ROOT / "examples" / "helpdesk" / "monday.jsonl").read_text() in done.stdout
    assert "[marked harmless]" in done.stdout
    assert "[thresholds]" in (tmp_path / "scout-guard.toml").read_text()
    assert "Mira" in (tmp_path / "review.html").read_text()
