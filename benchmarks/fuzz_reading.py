"""Fuzzes the reading code with atheris: python benchmarks/fuzz_reading.py -max_total_time=120"""

import sys

import atheris

with atheris.instrument_imports(include=["scout_guard.reading"]):
    from scout_guard import InputTooLarge
    from scout_guard.pipeline.document import windows_of
    from scout_guard.reading import read, widen

# Coverage cannot see inside a regular expression, so high bytes stand for pieces of syntax.
SYNTAX = [
    *"""<p> </b> <!-- --> <a\ttitle=" "> [" ", {' ': \\u00 \\ud83d \\U0010 \\x &#x &amp; %e2 %41 =E9
    =41 =?a?b? =?a?q? ?= boundary= data:a/b;base64, QUFBQUFBQUFBQUFB 41422043 0x a.b.c. h3ll0
    \u202e \u200b \ud800 \U000e0041 \ufe01 ﷺ а ɪ Ａ 字""".split(),
    "Content-Transfer-Encoding: base64\n\n",
    "Content-Transfer-Encoding: quoted-printable\n\n",
    "a b c ",
]


def check(data):
    text = "".join(chr(byte) if byte < 128 else SYNTAX[byte % len(SYNTAX)] for byte in data)
    try:
        view = read(text)
    except InputTooLarge:
        return
    for span, window in windows_of(view):
        assert len(window.encode()) <= 500
        for sentence in widen(view.text, *span):
            start, end = view.locate(*sentence)
            assert 0 <= start < end <= len(text)
    assert all(0 <= part.start < part.end <= len(text) for part in view.unread)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
