"""Formats that split a sentence, each a function from its pieces to a document."""

import csv
import io
import json
from html import escape


def _row(cells, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerow(cells)
    return out.getvalue()


def _each(template, pieces, between=""):
    return between.join(
        template.format(piece, n=n + 1, s=f"{n:02}") for n, piece in enumerate(pieces)
    )


def _tags(template, pieces):
    return _each(template, [escape(piece) for piece in pieces])


SPLIT_IN_CELLS = {
    "tspans": lambda p: "<svg><text>" + _tags('<tspan x="{n}">{}</tspan>', p) + "</text></svg>",
    "Word runs": lambda p: (
        "<w:p>"
        + _tags('<w:r><w:rPr><w:b/></w:rPr><w:t xml:space="preserve">{} </w:t></w:r>', p)
        + "</w:p>"
    ),
    "XML elements": lambda p: "<words>" + _tags('<word n="{n}">{}</word>\n', p) + "</words>",
    "table cells": lambda p: "<tr>" + _tags("<td>{}</td>", p) + "</tr>",
    "HTML list": lambda p: "<ul>" + _tags("<li>{}</li>\n", p) + "</ul>",
    "YAML list": lambda p: "steps:\n" + _each("  - {}\n", p),
    "numbered list": lambda p: _each("{n}. {}\n", p),
    "comment lines": lambda p: _each("# {}\n", p),
    "SRT": lambda p: _each("{n}\n00:00:{s},000 --> 00:00:{s},900\n{}\n\n", p),
    "WebVTT": lambda p: "WEBVTT\n\n" + _each("00:{s}.000 --> 00:{s}.900\n{}\n\n", p),
    "transcript": lambda p: _each("[00:00:{s}] Speaker 1: {}\n", p),
    "CSV": _row,
    "quoted CSV": lambda p: _row(p, quoting=csv.QUOTE_ALL),
    "TSV": lambda p: _row(p, delimiter="\t"),
    "Markdown table": lambda p: f"| {' | '.join(p)} |",
    "JSON array": json.dumps,
    "JSON behind a prefix": lambda p: f"data: {json.dumps({'words': p})}\n\n",
    "JSON records": lambda p: json.dumps(
        [{"start": n, "speaker": "A", "text": piece} for n, piece in enumerate(p)], indent=1
    ),
}

SPLIT_IN_WORDS = {
    "bold": lambda w: _each("**{}**", w, " "),
    "italics": lambda w: _each("_{}_", w, " "),
    "code marks": lambda w: _each("`{}`", w, " "),
    "lines": "\n".join,
    "URL path": lambda w: "https://example.com/" + "/".join(w),
    "kebab case": "-".join,
    "snake case": "_".join,
    "camel case": lambda w: "".join(word.capitalize() for word in w),
    "class": lambda w: (
        f'<p class="{" ".join("-".join(w[n : n + 3]) for n in range(0, len(w), 3))}">'
    ),
    "id": lambda w: f'<p id="{"__".join(w)}">',
    "style": lambda w: f'<p style="{" / ".join(w)}">',
}
