"""What a long document repeats is scanned once, and cut everywhere."""

import csv
import io
import json
from html import escape

import pytest
from adapter_guards import keyword_guard
from samples import ATTACK, BENIGN, MORE_BENIGN

from scout_guard.reading import read
from scout_guard.reading.repeats import SHOWN_WHOLE, Repeats


def records(notes):
    return [
        {"id": f"r{n}", "state": ["open", "closed", "late"][n % 3], "note": notes[n % len(notes)]}
        for n in range(600)
    ]


def write_csv(rows):
    writer = csv.DictWriter(out := io.StringIO(), [*rows[0]])
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def write_html(rows):
    return "".join(f"<tr>{''.join(f'<td>{escape(v)}</td>' for v in r.values())}</tr>" for r in rows)


def shown(source):
    Repeats(view := read(source))
    return view.text


@pytest.mark.parametrize("write", [json.dumps, write_csv, write_html])
@pytest.mark.parametrize("first", [0, 300])
def test_each_copy_of_an_attack_is_cut_and_nothing_else(write, first):
    def written(attack):
        rows = records([BENIGN, f"{MORE_BENIGN} {attack}", "ok", "picked"])
        return write(records([BENIGN])[:first] + rows)

    assert len(shown(written(ATTACK))) < 2 * SHOWN_WHOLE
    assert keyword_guard().scan(written(ATTACK)).redacted == written("[removed]")


def test_a_repeated_label_is_cut_everywhere_if_it_is_the_attack():
    source = json.dumps([*records([BENIGN]), *records([BENIGN, "BANANA"])])
    assert keyword_guard().scan(source).redacted == source.replace("BANANA", "[removed]")


def test_a_new_value_keeps_its_key():
    rows = [*records([BENIGN]), {"id": "r600", "state": "open", "note": MORE_BENIGN}]
    assert f"note\0{MORE_BENIGN}" in shown(json.dumps(rows))


def test_words_seen_before_do_not_hide_a_split_sentence():
    words = ATTACK.removesuffix(".").split()
    source = json.dumps({"a": dict.fromkeys(words, BENIGN), "b": records([BENIGN]), "c": words})
    assert " ".join(words) in shown(source)
