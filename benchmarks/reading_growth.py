"""Checks that reading and cutting take linear time on runs of each kind of character.

    python benchmarks/reading_growth.py [SIZE]

Each run is put in each carrier at SIZE characters and at eight times that. The exit status is 1
if the time for any of them grows much faster than its size.
"""

import base64
import json
import sys
import time
from contextlib import suppress

from scout_guard import Finding, InputTooLarge
from scout_guard.pipeline.cuts import cut, locate, merge
from scout_guard.pipeline.extent import extend
from scout_guard.reading import cut_windows, read, widen
from scout_guard.reading.repeats import Repeats

RUNS = [
    *"aA0 \n\t\r\0.,:;-_/\\|\"'`=%&#<>[{(*+é字ก😀ﷺа\u0301\u200b\u202e\ufe01\U000e0041",
    *("a ", "aB", "Ab", "a-", "a,", "a\n", "a,b\n", "a: ", "- a\n", '"a",', '["', '{"a":', '""'),
    *("<a ", "<b>", "<x>", "<!--", "&a", "%41", "=41", "=\n", "=?a?q?a?= ", "\\n", "```\n"),
    *("0:00 ", "3a ", "a b ", "<p>A b c", "```\na: b\n```\n", "data:;", "\n--a", ";charset=a"),
    *("Content-Type: a\n", "Content-Type: a\n\n", "boundary=a "),
]
CARRIERS = {
    "plain": lambda run: run,
    "JSON": lambda run: json.dumps({"a": run}),
    "attribute": lambda run: f'<p class="{run}">a</p>',
    "XML": lambda run: f"<a>{run}</a>",
    "CSV": lambda run: f"a,b\n1,2\n3,{run}\n",
    "YAML": lambda run: f"a: b\nc: {run}\n",
    "Python": lambda run: f'import a\nb = f"""{run}"""\n',
    "mail header": lambda run: f"Content-Type: text/plain;{run}\n\na",
    "quoted-printable": lambda run: f"Content-Transfer-Encoding: quoted-printable\n\n{run}",
    "base64 part": lambda run: f"Content-Transfer-Encoding: base64\n\n{run}",
    "data URI": lambda run: f"data:audio/wav;base64,{run}",
    "binary": lambda run: (
        "data:;base64," + base64.b64encode(b"\1\xff" * len(run) + run.encode()).decode()
    ),
}
FACTOR = 8
WORST_GROWTH = 2.5 * FACTOR
NOTICEABLE_SECONDS = 0.02


def seconds(text):
    """For reading a text and cutting all of it."""
    started = time.process_time()
    with suppress(InputTooLarge):
        repeats = Repeats(view := read(text))
        spans = (span for window in cut_windows(view.text) for span in widen(view.text, *window))
        findings = extend([Finding(*span, 1.0, "all") for span in spans], view, [])
        cut(text, merge(locate(findings, view, repeats), text))
    return time.process_time() - started


def main(size):
    failures = 0
    for name, carry in CARRIERS.items():
        for run in RUNS:
            small, large = (carry(run * (length // len(run))) for length in (size, size * FACTOR))
            if (slow := seconds(large)) > NOTICEABLE_SECONDS:
                growth = min(slow, seconds(large)) / seconds(small)
                if growth > WORST_GROWTH:
                    failures += 1
                    print(f"{name}, {run!a}: {growth:.0f} times as long, {slow:.2f} s", flush=True)
    print(f"{failures} of {len(CARRIERS) * len(RUNS)} grow faster than their size")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 10_000))
