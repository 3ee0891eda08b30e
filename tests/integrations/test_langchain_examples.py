import runpy

from example_runs import EXAMPLES, check_example


def test_rag(llm, monkeypatch, capsys):
    check_example("langchain_rag.py", "holds 400 crates", llm, monkeypatch, capsys)


def test_mail_agent(llm, monkeypatch, capsys):
    check_example("langchain_mail_agent.py", "crates arrive on Thursday", llm, monkeypatch, capsys)


def test_support_mail_agent(capsys):
    runpy.run_path(str(EXAMPLES / "support_mail_agent.py"), run_name="__main__")
    without, guarded = capsys.readouterr().out.split("With the guard")
    assert "Sent to accounts@" in without and "Sent to accounts@" not in guarded
    assert "Sent to ana.reyes@" in guarded
    assert "call to tool send_mail: refused" in guarded
