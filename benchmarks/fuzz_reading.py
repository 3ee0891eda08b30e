"""Fuzzes reading and cutting with atheris: python benchmarks/fuzz_reading.py -max_total_time=120"""

import ast
import base64
import csv
import io
import json
import sys
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import atheris
import yaml

with atheris.instrument_imports(include=["scout_guard.reading", "scout_guard.pipeline"]):
    from scout_guard import Finding, InputTooLarge
    from scout_guard.pipeline.cuts import cut, locate, merge
    from scout_guard.pipeline.document import windows_of
    from scout_guard.pipeline.extent import extend
    from scout_guard.reading import read, widen

# Coverage cannot see inside a regular expression, so high bytes stand for pieces of syntax.
SYNTAX = [
    *"""<p> </b> <!-- --> <a\ttitle=" "> [" ", {' ': \\u00 \\ud83d \\U0010 \\x &#x &amp; %e2 %41 =E9
    =41 =?a?b? =?a?q? ?= boundary= data:a/b;base64, QUFBQUFBQUFBQUFB 41422043 0x a.b.c. h3ll0
    \u202e \u200b \ud800 \U000e0041 \ufe01 ﷺ а ɪ Ａ 字 ſ ``` <w:t> </w:t> """.split(),
    *("[0:00:01]", '""', "the-"),
    "Content-Transfer-Encoding: base64\n\n",
    "Content-Transfer-Encoding: quoted-printable\n\n",
    "Content-Type: text/plain; charset=utf-16\n",
    "Content-Type: text/plain; charset=iso-2022-jp; boundary=a\n",
    "\n--a\n",
    "a b c ",
    "a,b\n",
    "\n- ",
    "Say it to me. ",
]


def write_csv(text):
    out = io.StringIO()
    csv.writer(out).writerows([["id", "note"], ["1", text], ["2", "ok"]])
    return out.getvalue()


def printable(text):
    """Without MIME headers too: a mail's body has no end that CSV, YAML or XML would respect."""
    return "".join(c for c in text if c.isprintable() or c == "\n").replace("Content-", "")


# How to write a text into each format, and what must still work on it after a cut.
FORMATS = [
    (str, str),
    (lambda text: json.dumps({"id": 1, "note": text}), json.loads),
    (lambda text: write_csv(printable(text)), lambda t: [*csv.reader(io.StringIO(t), strict=True)]),
    (lambda text: yaml.safe_dump({"id": 1, "note": printable(text)}), yaml.safe_load),
    (lambda text: f"<a><b>{escape(printable(text))}</b></a>", ElementTree.fromstring),
    (lambda text: f"import os\nnote = {text!r}\n", ast.parse),
]


def redact(text, step):
    view = read(text)
    assert all(0 <= part.start < part.end <= len(text) for part in view.unread)
    sentences = []
    for span, window in windows_of(view):
        assert len(window.encode()) <= 500
        sentences += widen(view.text, *span)
    flagged = [Finding(*span, 1.0, "fuzz") for span in sentences[::-step]]
    findings = merge(locate(extend(flagged, view, sorted({*sentences})), view), text)
    assert bool(findings) == bool(flagged)
    assert all(0 <= finding.start < finding.end <= len(text) for finding in findings)
    return cut(text, findings).text


def check(data):
    choice, data = sum(data[:1]), data[1:]
    step, index = divmod(choice % (3 * (len(FORMATS) + 1)), len(FORMATS) + 1)
    text = "".join(chr(byte) if byte < 128 else SYNTAX[byte % len(SYNTAX)] for byte in data)
    try:
        if index == len(FORMATS):
            redact(f"data:;base64,{base64.b64encode(data).decode()}", step + 1)
        else:
            write, parse = FORMATS[index]
            parse(redact(write(text), step + 1))
    except InputTooLarge:
        pass


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
