from example_runs import check_example


def test_html(llm, monkeypatch, capsys):
    check_example("llamaindex_html.py", "shop is open on Saturdays", llm, monkeypatch, capsys)
