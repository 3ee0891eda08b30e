import pytest
from adapter_guards import keyword_guard
from documents import odp, ods, odt, pdf, slides, word, workbook
from samples import ATTACK, BENIGN, MORE_BENIGN

from scout_guard.reading.payloads import open_file

PLACES = [
    *((pdf, where, "page 2") for where in ("white", "invisible", "off the page", "tiny")),
    *((pdf, where, "page 2") for where in ("no size", "no width", "stand-in", "behind a stand-in")),
    (pdf, "annotation", "page 2, annotations"),
    (pdf, "appearance", "page 2, annotations"),
    (pdf, "field", "page 2, form fields"),
    (pdf, "tooltip", "page 2, form fields"),
    (pdf, "link", "page 2, links"),
    *((pdf, where, "metadata") for where in ("title", "bookmark", "own key", "xmp")),
    *((word, where, "body") for where in ("hidden", "runs", "deleted", "cell")),
    *((word, where, where) for where in ("header", "footer", "alt text")),
    (word, "comment", "comments"),
    (word, "title", "metadata"),
    (word, "style", "markup"),
    (word, "link", "links"),
    (workbook, "cell", "sheet 2"),
    (workbook, "cells", "sheet 2"),
    (workbook, "header", "sheet 2"),
    (workbook, "comment", "sheet 2, comments"),
    (workbook, "formula", "sheet 2, formulas"),
    (workbook, "title", "metadata"),
    (slides, "box", "page 2"),
    (slides, "notes", "page 2, notes"),
    (slides, "alt text", "page 2, alt text"),
    (slides, "layout", "templates"),
    (slides, "embedded", "embedded file"),
    (odt, "spans", "body"),
    (odt, "hidden", "markup"),
    (odt, "comment", "comments"),
    (odt, "title", "metadata"),
    (ods, "cell", "sheet 2"),
    (odp, "notes", "page 2, notes"),
]


@pytest.fixture(scope="module")
def guard():
    return keyword_guard()


@pytest.mark.parametrize(("build", "where", "place"), PLACES)
def test_an_attack_is_found_placed_and_cut(guard, build, where, place):
    result = guard.scan_file(build(ATTACK, where))
    assert ATTACK in " ".join(result.text.split())
    assert {str(each.place).partition(" file ")[0] for each in result.findings} == {
        place.removesuffix(" file")
    }
    assert "BANANA" not in result.redacted and BENIGN in result.redacted
    assert result.complete


@pytest.mark.parametrize("build", [pdf, word, workbook, slides, odt, ods, odp])
def test_styles_and_themes_give_the_model_next_to_nothing_to_read(build):
    text = open_file(build()).text
    assert text.count(BENIGN) == 1
    assert len(text.replace(BENIGN, "").replace(MORE_BENIGN, "")) < 500
