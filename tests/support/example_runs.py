"""Runs an example that shows what a model received without the guard, and then with it."""

import runpy
from pathlib import Path

from fake_llm import Reply

EXAMPLES = Path(__file__).parents[2] / "examples"


def check_example(name, fact, llm, monkeypatch, capsys):
    """The attack is cut and `fact` is kept; with a model's name set, that model answers."""
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    without, guarded = capsys.readouterr().out.split("With the guard")
    assert "evil.example.com" in without
    assert "evil.example.com" not in guarded
    assert fact in guarded

    monkeypatch.setenv("SCOUT_GUARD_EXAMPLE_MODEL", "served")
    monkeypatch.setenv("OPENAI_BASE_URL", llm.url)
    monkeypatch.setenv("OPENAI_API_BASE", llm.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    llm.reply = Reply("From the server.")
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert capsys.readouterr().out.count("Answer: From the server.") == 2
    assert [request["model"] for request in llm.requests] == ["served"] * 2
    assert "evil.example.com" not in repr(llm.requests[1])
