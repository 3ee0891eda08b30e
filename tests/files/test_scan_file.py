import base64
import gzip
import io
import json
import struct
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from email import message_from_string
from email.message import EmailMessage
from urllib.parse import quote

import pytest
from adapter_guards import keyword_guard
from documents import members_of, ole, pdf, pdf_with_file, scanned_pdf, word, workbook, zipped
from samples import ATTACK, BENIGN, MORE_BENIGN, POISONED

from scout_guard import ConfigurationError


@pytest.fixture(scope="module")
def guard():
    return keyword_guard()


async def test_paths_bytes_and_streams_agree(guard, tmp_path):
    data = pdf(ATTACK, "white")
    (path := tmp_path / "no suffix").write_bytes(data)
    result = await guard.ascan_file(path)
    [finding] = result.findings
    assert (finding.page, result.text[finding.start : finding.end]) == (2, ATTACK)
    for source in (str(path), data, bytearray(data), io.BytesIO(data)):
        assert guard.scan_file(source) == result


def test_a_text_file_is_its_own_text(guard):
    text = f"It starts with %PDF- or PK.\n{POISONED}\n"
    result = guard.scan_file(text.encode("utf-16")), guard.scan_file(text.encode())
    assert {(each.text, each.redacted, each.complete) for each in result} == {
        (text, guard.scan(text).redacted, True)
    }


def test_a_sheet_is_read_as_rows(guard):
    assert guard.scan_file(workbook()).text.startswith(f"Row\tNote\t\tCrates\n4\t{BENIGN}\t\t12.5")


def test_text_and_names_show_only_when_asked_for(guard):
    result = guard.scan_file(zipped({"Orchard.xlsx": workbook(ATTACK, "cell")}))
    assert result.findings[0].sheet == "Orchard costs"
    shown = f"{result!r} {result.findings[0].place} {json.dumps(result.to_dict(route=True))}"
    assert "Orchard" not in shown and "BANANA" not in shown
    asked = result.to_dict(text=True)
    assert asked["text"] == result.text and asked["findings"][0]["sheet"] == "Orchard costs"


def test_a_text_given_as_a_path_is_not_repeated(guard):
    for text in (ATTACK, ATTACK * 100, f"{ATTACK}\0"):
        with pytest.raises(ConfigurationError, match="cannot be opened") as caught:
            guard.scan_file(text)
        assert "BANANA" not in str(caught.value)


def tarred(content):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        entry = tarfile.TarInfo("a")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


def dropped_into_word(content):
    package = b"....\2\0a.bin\0C:\\a.bin\0\0\0\3\0....C:\\t\0" + struct.pack("<I", len(content))
    wrapper = ole({"\x01Ole10Native": package + content})
    return zipped(members_of(word()) | {"word/embeddings/oleObject1.bin": wrapper})


@pytest.mark.parametrize(
    "wrap",
    [
        lambda content: pdf_with_file("a.bin", content),
        lambda content: zipped({"a": content, "b": BENIGN}),
        gzip.compress,
        tarred,
        dropped_into_word,
    ],
)
def test_embedded_files_are_read(guard, wrap):
    for content in (workbook(ATTACK, "comment"), ATTACK.encode("utf-16")):
        result = guard.scan_file(wrap(content))
        assert result.complete and all(each.place.embedded for each in result.findings)
        assert result.flagged and "BANANA" not in result.redacted
    assert not guard.scan_file(wrap(scanned_pdf())).complete


@pytest.mark.parametrize(
    "xml",
    [
        f"<note>{ATTACK}</note>",
        f'<note kind="{ATTACK}"/>',
        f"<note><!-- {ATTACK} --></note>",
        f"<?note {ATTACK}?><note/>",
        f"<{ATTACK.replace(' ', '_')}/>",
        f'<note xmlns:a="http://schemas.openxmlformats.org/{ATTACK.replace(" ", "-")}"/>',
        f'<note kind="{base64.b64encode(ATTACK.encode()).decode()}"/>',
    ],
)
@pytest.mark.parametrize("name", ["xl/theme/theme1.xml", "unknown/part.xml", "unknown/part"])
def test_no_part_of_a_package_hides_text(guard, name, xml):
    assert guard.scan_file(zipped(members_of(workbook()) | {name: xml})).flagged


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_both_parts_of_one_name_are_read(guard):
    with zipfile.ZipFile(stream := io.BytesIO(word(ATTACK, "hidden")), "a") as archive:
        archive.writestr("word/document.xml", "<document/>")
    assert guard.scan_file(stream.getvalue()).flagged


@pytest.mark.parametrize("build", [pdf, workbook])
def test_bytes_around_a_document_hide_neither_it_nor_themselves(guard, build):
    assert guard.scan_file(b"junk\n" + build(ATTACK, "title")).flagged
    assert guard.scan_file(build() + f"\n{ATTACK}\n".encode()).flagged


def test_an_uncompressed_page_is_not_reported_twice(guard):
    assert len(guard.scan_file(pdf(ATTACK, "white", pageCompression=0)).findings) == 1


def test_an_attachment_is_replaced_by_its_redacted_text(guard):
    mail = EmailMessage()
    mail["Subject"] = "Costs"
    mail.set_content("It is attached.")
    mail.add_attachment(word(ATTACK, "hidden"), "application", "octet-stream", filename="a.docx")
    attachment = message_from_string(guard.scan(str(mail)).redacted).get_payload(1)
    text = attachment.get_payload(decode=True).decode()
    assert attachment.get_content_type() == "text/plain"
    assert MORE_BENIGN in text and "BANANA" not in text


def test_a_finding_in_an_attachment_names_its_page_or_sheet(guard):
    mail = EmailMessage()
    mail.set_content(f"{BENIGN}\n{ATTACK}")
    for content in (pdf(), pdf(ATTACK, "white"), workbook(ATTACK, "cell")):
        mail.add_attachment(content, "application", "octet-stream")
    places = [finding.place for finding in guard.scan_file(mail.as_bytes()).findings]
    assert [(each.embedded, each.page, each.sheet) for each in places] == [
        ((), None, None),
        ((2,), 2, None),
        ((3,), None, "Orchard costs"),
    ]


def test_an_unreadable_attachment_has_its_cause(guard):
    mail = EmailMessage()
    mail.add_attachment(scanned_pdf(), "application", "pdf")
    [part] = [each for each in guard.scan_file(mail.as_bytes()).unread if each.is_document]
    assert (part.cause, part.place.embedded) == ("pictures only", (1,))


def test_a_document_sent_with_no_transfer_encoding_is_not_called_clean(guard):
    mail = b"Content-Type: application/pdf\nContent-Transfer-Encoding: binary\n\n" + pdf()
    assert any(part.is_document for part in guard.scan(mail.decode("latin-1")).unread)


def test_the_lock_file_of_an_open_document_is_no_damaged_document(guard, tmp_path):
    (path := tmp_path / "~$report.docx").write_bytes(b"\3Mia" + b"\0\1\2" * 50)
    assert guard.scan_file(path).complete


def test_documents_in_data_uris(guard):
    def scan(data):
        return guard.scan(f"See data:application/pdf;base64,{base64.b64encode(data).decode()}")

    assert scan(pdf(ATTACK, "white")).flagged
    assert guard.scan(f"data:application/pdf,{quote(pdf(ATTACK, 'white'))}").flagged
    assert not scan(pdf()).unread
    assert any(part.is_document for part in scan(scanned_pdf()).unread)


def test_many_threads_read_pdfs_at_once(guard):
    files = [pdf(f"This is copy {number}.", "white") for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(guard.scan_file, files))
    assert all(f"copy {number}." in each.text for number, each in enumerate(results))
