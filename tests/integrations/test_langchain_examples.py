from example_runs import check_example


def test_rag(llm, monkeypatch, capsys):
    check_example("langchain_rag.py", "holds 400 crates", llm, monkeypatch, capsys)


def test_mail_agent(llm, monkeypatch, capsys):
    check_example("langchain_mail_agent.py", "crates arrive on Thursday", llm, monkeypatch, capsys)
