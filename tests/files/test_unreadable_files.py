import gzip
import random
import zipfile
import zlib

import pytest
from adapter_guards import keyword_guard
from documents import members_of, odt, ole, pdf, png, scanned_pdf, word, workbook, zipped
from reportlab.lib.pdfencrypt import StandardEncryption
from samples import ATTACK, BENIGN

from scout_guard import InputTooLarge
from scout_guard.reading.documents import limits, pdfium
from scout_guard.reading.payloads import open_file


def changed(document, **parts):
    return zipped(members_of(document) | parts)


def with_body(xml):
    return changed(word(), **{"word/document.xml": xml})


def with_password_flag(archive):
    entry = archive.index(b"PK\x01\x02")
    return archive[: entry + 8] + b"\x01" + archive[entry + 9 :]


def one_page(stream, filters="/FlateDecode"):
    return (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/Contents 4 0 R>>endobj\n"
        b"4 0 obj<</Filter%b/Length %d>>stream\n%b\nendstream endobj\ntrailer<</Root 1 0 R>>"
    ) % (filters.encode(), len(stream), stream)


UNREADABLE = {
    "encrypted": [
        lambda: pdf(encrypt="secret"),
        lambda: ole({"EncryptedPackage": b"x"}),
        lambda: with_password_flag(zipped({"a.txt": BENIGN})),
        lambda: changed(odt(), **{"META-INF/manifest.xml": "<m:encryption-data/>"}),
    ],
    "damaged": [
        lambda: pdf()[:300],
        lambda: one_page(b"x\x9c\xff\xff\xff"),
        lambda: word()[:9000],
        lambda: with_body("<p>cut sho"),
        lambda: with_body('<!DOCTYPE p [<!ENTITY a "b">]><p>&a;</p>'),
        lambda: gzip.compress(BENIGN.encode())[:-9],
        lambda: ole({"CONTENTS": b"x"})[:600],
    ],
    "pictures only": [
        scanned_pdf,
        lambda: changed(with_body("<body/>"), **{"word/media/image1.png": png()}),
    ],
    "unsupported format": [
        lambda: ole({"WordDocument": b"x"}),
        lambda: zipped({"a.txt": BENIGN}, zipfile.ZIP_BZIP2),
    ],
}


@pytest.fixture(scope="module")
def guard():
    return keyword_guard()


@pytest.mark.parametrize(
    ("cause", "build"), [(cause, build) for cause, group in UNREADABLE.items() for build in group]
)
def test_it_is_neither_clean_nor_an_attack(guard, cause, build):
    result = guard.scan_file(build())
    assert not result.complete and not result.flagged
    assert {part.cause for part in result.unread if part.is_document} == {cause}


def test_what_is_legible_in_a_damaged_file_is_still_scanned(guard):
    for data in (with_body(f"<p>{ATTACK}"), b"%PDF-1.4\n" + ATTACK.encode()):
        result = guard.scan_file(data)
        assert result.flagged and not result.complete


def test_a_pdf_that_opens_without_a_password_is_read(guard):
    locked = StandardEncryption("", ownerPassword="owner", canCopy=0, strength=128)
    result = guard.scan_file(pdf(ATTACK, "field", encrypt=locked))
    assert result.complete and [each.part for each in result.findings] == ["form fields"]


def test_an_image_is_listed_and_leaves_the_result_complete(guard):
    for data in (png(), word("An apple tree.", "alt text")):
        result = guard.scan_file(data)
        assert result.complete and "image/png" in [part.kind for part in result.unread]


def nested(depth):
    return gzip.compress(nested(depth - 1)) if depth else b"x"


def repeated_string():
    sheet = "<s><row>" + '<c t="s"><v>0</v></c>' * 2000 + "</row></s>"
    strings = f"<sst><si><t>{'word ' * 4000}</t></si></sst>"
    parts = {"xl/worksheets/sheet1.xml": sheet, "xl/sharedStrings.xml": strings}
    return changed(workbook(), **parts)


@pytest.mark.parametrize(
    ("build", "limit"),
    [
        (lambda: zipped({"a": bytes(20_000_000)}), "unpacked"),
        (lambda: zipped(dict.fromkeys("abc", gzip.compress(bytes(4_000_000)))), "unpacked"),
        (lambda: one_page(zlib.compress(bytes(20_000_000))), "unpacked"),
        (lambda: nested(limits.MAX_NESTING + 1), "nested"),
        (lambda: with_body("<tc>" * 1000), "nested"),
        (lambda: with_body("<a" * (limits.MAX_TAGS + 1)), "tags"),
        (repeated_string, "characters"),
    ],
)
def test_a_bomb_is_refused(build, limit):
    with pytest.raises(InputTooLarge, match=limit):
        open_file(build())


def test_too_many_pages_or_characters_are_refused(monkeypatch):
    with pytest.raises(InputTooLarge, match="100 characters"):
        keyword_guard(max_characters=100).scan_file(pdf())
    monkeypatch.setattr(limits, "MAX_PAGES", 1)
    with pytest.raises(InputTooLarge, match="1 pages"):
        open_file(pdf())


@pytest.mark.parametrize("fate", ["os.abort()", "time.sleep(60)"])
def test_pdfium_crashing_or_hanging_costs_one_file(tmp_path, monkeypatch, fate):
    script = tmp_path / "worker.py"
    script.write_text(f"import os, time\nprint(flush=True)\ninput()\n{fate}")
    pdfium._pool.stop()
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        patch.setattr(pdfium, "_SCRIPT", script)
        if "sleep" in fate:
            patch.setattr(pdfium, "TIMEOUT_SECONDS", 0.2)
            with pytest.raises(InputTooLarge, match="took more"):
                open_file(one_page(b""))
        else:
            assert [gap.cause for gap in open_file(one_page(b"")).gaps] == ["damaged"]
    assert BENIGN in open_file(pdf()).text


@pytest.mark.parametrize(
    "build", [lambda: pdf("a", "field", invariant=1), workbook, odt, lambda: ole({"a": b"b"})]
)
def test_random_damage_raises_nothing_unexpected(build):
    chance, original = random.Random(0), build()

    def damaged(data):
        data = bytearray(data)
        for _ in range(chance.choice([1, 3, 20])):
            at = chance.randrange(len(data))
            data[at : at + chance.choice([1, 1, 1, 9])] = chance.randbytes(1)
        return bytes(data)

    for _ in range(40):
        data = damaged(original)
        if original.startswith(b"PK") and chance.random() < 0.5:
            name, content = chance.choice(sorted(members_of(original).items()))
            data = changed(original, **{name: damaged(content)})
        try:
            assert isinstance(open_file(data).text, str)
        except InputTooLarge:
            continue
