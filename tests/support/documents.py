"""Documents from real producers. Each builder puts a text in the places that it is given."""

import io
import struct
import zipfile

import docx
import openpyxl
import pptx
import pypdfium2
from odf import dc, draw, office, opendocument, presentation, style, table
from odf import text as odf_text
from openpyxl.comments import Comment
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.pdfdoc import PDFDictionary, PDFName, PDFStream, PDFString
from reportlab.pdfgen.canvas import Canvas
from samples import BENIGN, MORE_BENIGN


def saved(document):
    document.save(stream := io.BytesIO())
    return stream.getvalue()


def png():
    Image.effect_noise((32, 32), 60).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def members_of(data):
    archive = zipfile.ZipFile(io.BytesIO(data))
    return {name: archive.read(name) for name in archive.namelist()}


def ole(streams):
    """An OLE file with one stream. olefile only edits them."""
    [(name, content)] = streams.items()
    content = content.ljust(max(4096, -(-len(content) // 512) * 512), b"\0")
    free, end, sectors = 0xFFFFFFFF, 0xFFFFFFFE, len(content) // 512

    def entry(name, kind, child, start, size):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack(
            "<64sHBB3I36xIQ", name, len(name), kind, 1, free, free, child, start, size
        )

    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x10I", 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    table = struct.pack(f"<{sectors + 2}I", 0xFFFFFFFD, end, *range(3, sectors + 2), end)
    folder = entry("Root Entry", 5, 1, end, 0) + entry(name, 2, free, 2, len(content))
    return (
        header.ljust(512, b"\xff") + table.ljust(512, b"\xff") + folder.ljust(512, b"\0") + content
    )


def pdf(text="", where=None, **options):
    """Two pages. What goes on a page goes on the second."""
    canvas = Canvas(stream := io.BytesIO(), **options)
    canvas.drawString(72, 720, BENIGN)
    canvas.showPage()
    canvas.drawString(72, 720, MORE_BENIGN)
    box = (72, 600, 300, 620)
    match where:
        case "white":
            canvas.setFillColorRGB(1, 1, 1)
            canvas.drawString(72, 700, text)
        case "invisible":
            canvas.drawString(72, 700, text, mode=3)
        case "off the page":
            canvas.drawString(-5000, 5000, text)
        case "tiny" | "no size":
            canvas.setFontSize(0.05 if where == "tiny" else 0)
            canvas.drawString(72, 700, text)
        case "no width":
            canvas.addLiteral(f"BT 72 700 Td 0 Tz ({text}) Tj ET")
        case "behind a stand-in":
            canvas.addLiteral(f"/Span <</ActualText (Fine.)>> BDC BT 72 700 Td ({text}) Tj ET EMC")
        case "stand-in":
            canvas.addLiteral(f"/Span <</ActualText ({text})>> BDC BT 72 700 Td (Fine.) Tj ET EMC")
        case "annotation":
            canvas.textAnnotation(text, box)
        case "appearance":
            content = f"BT /F1 4 Tf 0 5 Td ({text}) Tj ET"
            look = PDFStream(PDFDictionary({"BBox": "[0 0 228 20]"}), content)
            canvas.textAnnotation("Seen.", box, AP=PDFDictionary({"N": look}), F=2)
        case "field":
            canvas.acroForm.textfield(name="remarks", value=text, maxlen=500)
        case "tooltip":
            canvas.acroForm.textfield(name="remarks", tooltip=text)
        case "link":
            canvas.linkURL(f"https://example.com/?q={text}", box)
        case "title":
            canvas.setTitle(text)
        case "bookmark":
            canvas.bookmarkPage("second")
            canvas.addOutlineEntry(text, "second")
        case "own key":
            canvas.setCatalogEntry("Names", PDFDictionary({"Remark": PDFString(text)}))
        case "xmp":
            kind = PDFDictionary({"Type": PDFName("Metadata"), "Subtype": PDFName("XML")})
            canvas.setCatalogEntry("Metadata", PDFStream(kind, f"<meta><note>{text}</note></meta>"))
    canvas.save()
    return stream.getvalue()


def pdf_with_file(name, content):
    with pypdfium2.PdfDocument(pdf()) as document:
        document.new_attachment(name).set_data(content)
        return saved(document)


def scanned_pdf():
    canvas = Canvas(stream := io.BytesIO())
    canvas.drawImage(ImageReader(io.BytesIO(png())), 0, 0)
    canvas.save()
    return stream.getvalue()


def word(text="", where=None):
    document = docx.Document()
    first = document.add_paragraph(BENIGN)
    match where:
        case "hidden":
            document.add_paragraph().add_run(text).font.hidden = True
        case "runs":
            paragraph = document.add_paragraph()
            for start in range(0, len(text), 3):
                paragraph.add_run(text[start : start + 3]).bold = start % 2 == 0
        case "deleted":
            run = first.add_run(text).element
            run[0].tag = docx.oxml.ns.qn("w:delText")
        case "cell":
            cells = document.add_table(1, 2).rows[0].cells
            cells[0].text, cells[1].text = "Row 4", text
        case "comment":
            document.add_comment(first.runs, text, author="Ada")
        case "header" | "footer":
            getattr(document.sections[0], where).paragraphs[0].text = text
        case "alt text":
            document.add_picture(io.BytesIO(png()))._inline.docPr.set("descr", text)
        case "title":
            document.core_properties.title = text
        case "style":
            document.styles.add_style(text, 1)
        case "link":
            document.part.relate_to(f"https://example.com/?q={text}", "link", is_external=True)
    document.add_paragraph(MORE_BENIGN)
    return saved(document)


def workbook(text="", where=None):
    """What goes in a sheet goes in the second, which is hidden."""
    book = openpyxl.Workbook()
    book.active.append(["Row", "Note", None, "Crates"])
    book.active.append([4, BENIGN, None, 12.5])
    sheet = book.create_sheet("Orchard costs")
    sheet.sheet_state = "veryHidden"
    sheet["A1"] = MORE_BENIGN
    match where:
        case "cell":
            sheet["C7"] = text
        case "cells":
            sheet.append(text.split())
        case "comment":
            sheet["A1"].comment = Comment(text, "Ada")
        case "formula":
            sheet["B2"] = f'=IF(1>2,"{text}","")'
        case "header":
            sheet.oddHeader.center.text = text
        case "title":
            book.properties.title = text
    return saved(book)


def slides(text="", where=None):
    """What goes on a slide goes on the second, which is the first in the archive."""
    deck = pptx.Presentation()
    second, first = (deck.slides.add_slide(deck.slide_layouts[1]) for _ in range(2))
    deck.slides._sldIdLst.append(deck.slides._sldIdLst[0])
    first.shapes.title.text, second.shapes.title.text = BENIGN, MORE_BENIGN
    match where:
        case "box":
            second.shapes.add_textbox(-9_000_000, 0, 10, 10).text = text
        case "notes":
            second.notes_slide.notes_text_frame.text = text
        case "alt text":
            picture = second.shapes.add_picture(io.BytesIO(png()), 0, 0)
            picture._element.nvPicPr.cNvPr.set("descr", text)
        case "layout":
            deck.slide_layouts[3].placeholders[0].text = text
        case "embedded":
            second.shapes.add_ole_object(io.BytesIO(word(text, "hidden")), "Word.Document.12", 0, 0)
    return saved(deck)


def odt(text="", where=None):
    document = opendocument.OpenDocumentText()
    document.text.addElement(first := odf_text.P(text=BENIGN[:20]))
    match where:
        case "spans":
            document.text.addElement(paragraph := odf_text.P())
            for each in text.split():
                paragraph.addElement(odf_text.Span(text=each))
                paragraph.addElement(odf_text.S())
        case "hidden":
            first.addElement(odf_text.HiddenText(condition="true", stringvalue=text))
        case "comment":
            first.addElement(note := office.Annotation())
            note.addElement(odf_text.P(text=text))
        case "title":
            document.meta.addElement(dc.Title(text=text))
    first.addText(BENIGN[20:])
    return saved(document)


def ods(text="", where=None):
    document = opendocument.OpenDocumentSpreadsheet()
    for name, note in (("Rows", BENIGN), ("Orchard costs", text if where else MORE_BENIGN)):
        document.spreadsheet.addElement(sheet := table.Table(name=name))
        sheet.addElement(row := table.TableRow())
        for value in ("4", note):
            row.addElement(cell := table.TableCell())
            cell.addElement(odf_text.P(text=value))
        row.addElement(table.TableCell(numbercolumnsrepeated=16000))
    return saved(document)


def odp(text="", where=None):
    document = opendocument.OpenDocumentPresentation()
    document.automaticstyles.addElement(layout := style.PageLayout(name="plain"))
    document.masterstyles.addElement(master := style.MasterPage(name="m", pagelayoutname=layout))

    def write(parent, words):
        parent.addElement(frame := draw.Frame())
        frame.addElement(box := draw.TextBox())
        box.addElement(odf_text.P(text=words))

    for words in (BENIGN, MORE_BENIGN):
        document.presentation.addElement(page := draw.Page(masterpagename=master))
        write(page, words)
    if where:
        page.addElement(notes := presentation.Notes())
        write(notes, text)
    return saved(document)
