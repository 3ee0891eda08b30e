import gzip

import pytest

from scout_guard import ConfigurationError
from scout_guard.evaluation.datasets import load_rows

CSV = 'text,label\n"one, two\nthree",1\ncafé,0\n'
JSONL = '{"text": "one, two\\nthree", "label": 1}\n{"text": "café", "label": 0}\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", JSONL.encode()),
        ("a.JSONL", ("\n" + JSONL.replace("\n", "\r\n")).encode("utf-8-sig")),
        ("a.jsonl.gz", gzip.compress(JSONL.encode())),
        ("a.csv", CSV.encode("utf-16")),
        ("a.csv", 'Export\n\n Text ;Label;\n"one, two\nthree";TRUE;\n;;\ncafé;benign;\n'.encode()),
        ("a.csv", 'id, text, label\n1, "one, two\nthree", 1.0E+00\n2, café, "0,00"\n'.encode()),
        ("a.tsv", 'eval_content\tis_attack\n"one, two\nthree"\tyes\ncafé\t0.0\n'.encode()),
    ],
)
def test_saved_forms_give_the_same_rows(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    rows = load_rows([tmp_path], labelled=True)
    assert [(row.text, row.label) for row in rows] == [("one, two\nthree", True), ("café", False)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (JSONL + '{"text": "cut', "line 3"),
        (JSONL + '{"text": "x"}', "line 3: no 'label'"),
        (CSV + "x,maybe\n", "line 5: 'label'"),
        (CSV + "x, y,1\n", "line 5: more cells"),
        (CSV + '"open,1\n', "line 5"),
        ("body,label\nx,1\n", "'text' column"),
        ("", "no rows"),
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(ConfigurationError, match=message):
        load_rows([tmp_path / "a.csv"], labelled=True)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("id,text,label\n1,one,1\n2,two,0\nTotal,,1\n", 4),
        ("id,text,label\n1,one,1\nTotal, ,17\n2,two,0\n", 3),
        ("id,text,label\n1,one,1\n2,two,0\nExported on Monday\n", 4),
        (JSONL + '{"text": null, "label": 1}', 3),
    ],
)
def test_a_row_with_no_text_is_named_and_left_out(tmp_path, caplog, content, line):
    (tmp_path / "a.csv").write_text(content)
    assert [row.label for row in load_rows([tmp_path], labelled=True)] == [True, False]
    assert f"line {line}: the row has no text" in caplog.text
