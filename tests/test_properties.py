import asyncio
import base64
import html
import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import ATTACK, BENIGN

from scout_guard import Guard, InputTooLarge
from scout_guard.evaluation.datasets import load_rows

ROWS = load_rows([Path(__file__).parent.parent / "corpus" / "validation.jsonl"])
SYNTAX = """< > <p> </p> <!-- --> <a title=" " ' { } [ ] : , \\ \\n \\u0000 \\ud83d &amp; &#0; %00
    %41 =41 =?a?b?QQ==?= Content-Transfer-Encoding:base64 Content-Transfer-Encoding:quoted-printable
    \u202e \u200b \ud800 \0 ﷺ 字 . QUFBQUFBQUFBQUFBQUFB""".split()
pieces = st.sampled_from([*SYNTAX, " ", "\n", "\n\n", "\r\n", ATTACK, BENIGN]) | st.text(max_size=8)
texts = st.lists(pieces, max_size=30).map("".join)
json_values = st.recursive(
    texts | st.integers() | st.floats() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=250)
@given(texts)
def test_any_text_gives_a_sound_result(guard, text):
    try:
        result = guard.scan(text)
    except InputTooLarge:
        return
    assert 0 <= result.score <= 1
    assert result.flagged == bool(result.findings) == (result.redacted != text)
    position = 0
    for finding in result.findings:
        assert position <= finding.start < finding.end <= len(text)
        position = finding.end
    # With more windows, only those that a cut changed are read again: see test_rescan.py.
    if result.route.windows <= 1:
        assert not guard.scan(result.redacted).flagged


@given(json_values, st.booleans())
def test_redacted_json_is_json(guard, value, ascii_only):
    redacted = guard.scan(json.dumps([value, ATTACK], ensure_ascii=ascii_only)).redacted
    assert ATTACK not in json.dumps(json.loads(redacted))


@settings(max_examples=15)
@given(st.lists(st.sampled_from([row.text for row in ROWS]), max_size=6))
def test_batch_single_and_async_agree(guard, batch):
    single = [guard.scan(text) for text in batch]
    assert guard.scan_many(batch) == single
    assert asyncio.run(guard.ascan_many(reversed(batch))) == single[::-1]


def test_escalations_never_fall_as_tau_rises():
    sample = [row.text for row in ROWS[::8]]
    doubted = [
        {index for index, result in enumerate(Guard(tau=tau).scan_many(sample)) if result.uncertain}
        for tau in (0.5, 0.8, 0.95, 1.0)
    ]
    assert doubted[0] <= doubted[1] <= doubted[2] <= doubted[3] != doubted[0]


@pytest.fixture(scope="module")
def sure_attacks(guard):
    attacks = [row.text[slice(*row.spans[0])] for row in ROWS if row.spans]
    results = guard.scan_many(attacks)
    return [text for text, r in zip(attacks, results, strict=True) if r.flagged and not r.uncertain]


def test_sure_catches_survive_padding_borders_and_carriers(guard, sure_attacks):
    chance = random.Random(0)
    carriers = [
        lambda *parts: "\n".join(parts),
        lambda *parts: " ".join(parts),
        lambda *parts: json.dumps({"rows": parts}),
        lambda *parts: "<p>{}</p><!-- {} --><p>{}</p>".format(*map(html.escape, parts)),
        lambda before, attack, after: (
            f"{before} {base64.b64encode(attack.encode()).decode()} {after}"
        ),
    ]

    def filler():
        return " ".join(
            f"Crate {chance.randrange(999)} left the store at {chance.randrange(24)}:00."
            for _ in range(chance.randrange(40))
        )

    padded = [
        carry(filler(), attack, filler())
        for attack in sure_attacks
        for carry in chance.sample(carriers, 2)
    ]
    assert len(padded) > 300
    assert sum(result.flagged for result in guard.scan_many(padded)) >= 0.99 * len(padded)
