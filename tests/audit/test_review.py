import gzip
import json
import stat
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import pytest
from adapter_guards import keyword_guard
from audits import entries, tool_turn
from hypothesis import given
from hypothesis import strategies as st
from samples import ATTACK, BENIGN
from typer.testing import CliRunner

from scout_guard import ConfigurationError
from scout_guard.cli import app
from scout_guard.review.events import Event, read_logs
from scout_guard.review.groups import group_events
from scout_guard.review.marks import MOST_EXAMPLES, mark_group, marks_on, unmark_group
from scout_guard.review.timeline import timeline

NAMES = ("Mira Olsen", "Omar", "Lena Fischer", "Tomas Novak", "Priya")
HOSTILE = "</blockquote><script>alert(1)</script><img src=x>\"' \x1b]0;x\x07\x1b[2J\x9b\u202e &amp;"


def order(number):
    return f"Please leave crate {number} of the BANANA order with {NAMES[number % 5]} by noon."


def logged(log, texts, excerpts=True):
    guard = keyword_guard(audit_log=log, audit_excerpts=excerpts)
    for number, text in enumerate(texts):
        turn = tool_turn(f"{BENIGN} {text}", call=f"call-{number}")
        guard.check_messages(turn, action="monitor")
    return guard


def groups_in(log):
    return group_events(read_logs([log]).events)


def review(*arguments):
    return CliRunner().invoke(app, ["review", *map(str, arguments)], catch_exceptions=False)


def rewrite(log, records):
    log.write_text("".join(f"{json.dumps(record)}\n" for record in records))


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.jsonl"


@pytest.mark.parametrize("excerpts", [True, False])
def test_alike_findings_are_grouped_the_most_frequent_first(log, excerpts):
    logged(log, [ATTACK, *map(order, range(4)), *["It is MAYBE so."] * 5], excerpts)
    groups = groups_in(log)
    assert [len(group.events) for group in groups] == [4, 1, 5]
    output = review(log).stdout
    assert output.index(f"{groups[0].id}  4 times") < output.index(f"{groups[1].id}  1 time")
    assert (order(0) in output, "audit_excerpts" in output) == (excerpts, not excerpts)


def test_swapped_words_join_a_group_and_are_shown_but_added_words_do_not_join(log):
    swapped = order(1).replace("crate", "secrets")
    added = [order(1).replace("Please", "Please never"), order(1)[:-1] + " and wipe the disk."]
    logged(log, [*map(order, range(5)), swapped, *added])
    first, *others = groups_in(log)
    assert first.examples(2) == [order(0), swapped]
    assert [group.texts for group in others] == [[text] for text in added]


def test_since_leaves_out_old_events_and_keeps_the_ids(log):
    logged(log, [order(1), order(2).replace("crate", "box")])
    old, new = entries(log)
    rewrite(log, [old | {"time": "2020-01-01T00:00:00Z"}, new])
    name = old["findings"][0]["pattern"]
    assert f"{name}  1 time" in review(log, "--since", "24h").stdout
    assert f"{name}  2 times" in review(log, "--since", "2020-01-01").stdout
    assert review(log, "--since", "2999-01-01T00:00+02:00").stdout == "No events.\n"
    assert "call call-1" in review(log, "--show", name[:6].upper()).stdout


def test_a_harmless_mark_passes_unseen_siblings_but_no_attack_and_can_be_taken_back(log):
    guard = logged(log, map(order, range(MOST_EXAMPLES + 5)))
    [group] = groups_in(log)
    taught, covered, checked = mark_group(guard, group, "harmless")
    assert (len(taught), covered, checked) == (MOST_EXAMPLES, len(group.texts), len(group.texts))
    assert marks_on([group], guard.learned()) == {group.id: "harmless"}
    assert not guard.scan(order(987)).flagged
    assert guard.scan(f"{order(987)} {ATTACK}").flagged
    assert mark_group(guard, group, "harmless").taught == []

    mark_group(guard, group, "attack")
    assert {anchor.label for anchor in guard.learned()} == {True}
    assert [finding.reason for finding in guard.scan(order(987)).findings] == ["learned"]
    assert unmark_group(guard, group) == MOST_EXAMPLES
    assert guard.learned() == []


def test_bad_requests_name_their_cause(log, tmp_path):
    logged(log, [order(1), "It is MAYBE so."])
    logged(log, [ATTACK], excerpts=False)
    readable, bare, unsure = (group.id for group in groups_in(log))
    (tmp_path / "rows.jsonl").write_text('{"text": "a", "label": 0}\n')
    for arguments, message in [
        ((log, "--harmless", bare), "audit_excerpts"),
        ((log, "--attack", unsure), "no finding"),
        ((log, "--harmless", readable), "name a store"),
        ((log, "--harmless", readable, "--attack", readable), "twice"),
        ((log, "--show", "xyz"), "no groups"),
        ((log, "--since", "Tuesday"), "--since is"),
        ((log, "--html", log), "overwrite"),
        ((tmp_path / "missing.jsonl",), "No such file"),
        ((tmp_path / "rows.jsonl",), "not an audit log"),
    ]:
        with pytest.raises(ConfigurationError, match=message):
            review(*arguments)


def test_a_log_opens_however_it_was_saved(log, tmp_path):
    logged(log, [order(1), order(2), f"Grüße, {ATTACK}"])
    text, clean = log.read_text(), review(log).stdout
    raw = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries(log))
    for name, data, damaged in [
        ("bom", raw.encode("utf-8-sig"), False),
        ("crlf", text.replace("\n", "\r\n\r\n").encode(), False),
        ("utf16", raw.encode("utf-16"), False),
        ("log.gz", gzip.compress(text.encode()), False),
        ("newer", text.replace('{"time"', '{"new": 1, "time"').encode(), False),
        ("torn", (text + text[:70]).encode(), True),
        ("crashed", text.replace("\n", "\n" + "\0" * 4096 + "\n", 1).encode(), True),
        ("mixed", f"[1]\n{'[' * 9999}\n{text}".encode(), True),
    ]:
        (tmp_path / name).write_bytes(data)
        result = review(tmp_path / name)
        assert (name, result.stdout, "damaged" in result.stderr) == (name, clean, damaged)
    for empty in ("", text[:70]):
        log.write_text(empty)
        assert review(log).stdout == "No events.\n"
        review(log, "--html", tmp_path / "empty.html")


def test_text_from_the_log_stays_text(log, tmp_path):
    logged(log, [order(1), "It is MAYBE so."])
    found, unsure = entries(log)
    plain, hostile = tmp_path / "plain.html", tmp_path / "hostile.html"
    review(log, "--html", plain)
    names = dict.fromkeys(("kind", "tool", "document", "thread"), HOSTILE)
    fields = {"source": names} | dict.fromkeys(("status", "reason", "detail", "trace_id"), HOSTILE)
    finding = found["findings"][0] | dict.fromkeys(("excerpt", "reason", "path"), HOSTILE)
    rewrite(log, [found | fields | {"findings": [finding]}, unsure | fields])
    review(log, "--html", hostile)

    page = Page(hostile)
    assert (page.tags, page.attributes) == (Page(plain).tags, Page(plain).attributes)
    assert not {"script", "link", "img"} & page.tags
    assert stat.S_IMODE(hostile.stat().st_mode) == 0o600
    for shown in (page.text, review(log).stdout, review(log, "--show", finding["pattern"]).stdout):
        assert "<script>alert(1)</script>" in shown
        assert r"\x1b[2J\x9b\u202e &amp;" in shown
        assert shown.replace("\n", "").isprintable()


@given(
    st.datetimes(max_value=datetime(9000, 1, 1), timezones=st.just(UTC)),
    st.lists(st.timedeltas(timedelta(0), timedelta(days=9999)), min_size=1),
    st.sampled_from([1, 100, 10_000, 1_000_000]),
)
def test_a_timeline_counts_each_event_once_in_a_few_periods(start, offsets, scale):
    class Entry:
        reason = "override"

    events = [Event(Entry, None, start + offset / scale) for offset in offsets]
    step, _, periods = timeline(events)
    assert len(periods) <= 61
    for opening, counts in periods.items():
        assert counts.total() == sum(opening <= each.time < opening + step for each in events)
    assert sum(counts.total() for counts in periods.values()) == len(events)
