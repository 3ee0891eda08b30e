"""The process in which PDFium runs. It is started as a script, and imports nothing of ours.

A request is a line of JSON and then a PDF. An answer is a line of JSON and then a plain copy of the
PDF: decrypted, with each object written out on its own.
"""

import ctypes
import io
import json
import sys
from collections.abc import Iterator
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

_MAX_MEMORY = 2 * 2**30
_LOCKED = (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
_THINNEST = 0.01


def main() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if resource.getrlimit(resource.RLIMIT_DATA)[1] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY, _MAX_MEMORY))
    print("ready", flush=True)
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        answer, copy = _read(sys.stdin.buffer.read(request.pop("size")), **request)
        sys.stdout.buffer.write(json.dumps(answer | {"size": len(copy)}).encode() + b"\n")
        sys.stdout.buffer.write(copy)
        sys.stdout.buffer.flush()


def _read(data: bytes, max_pages: int, max_characters: int) -> tuple[dict[str, Any], bytes]:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        return {"cause": "encrypted" if error.err_code in _LOCKED else "damaged"}, b""
    with document:
        copy, pages = io.BytesIO(), []
        if len(document) <= max_pages:
            document.save(copy, flags=raw.FPDF_REMOVE_SECURITY)
            for index in range(len(document)):
                pages.append(page := _read_page(document, index))
                if (max_characters := max_characters - len(page.get("text", ""))) < 0:
                    break
        return {"count": len(document), "pages": pages}, copy.getvalue()


def _read_page(document: pdfium.PdfDocument, index: int) -> dict[str, Any]:
    """`unseen` is the page's text again, with what PDFium leaves out the first time."""
    try:
        page = document[index]
        text, unseen = _text(page), ""
        objects = list(_objects(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject))
        if sum(_reveal(item) for item, kind in objects if kind == raw.FPDF_PAGEOBJ_TEXT):
            unseen = _text(page)
        drawn = ""
        if _show_annotations(page):
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
            page.close()
            drawn = _text(page := document[index])
        page.close()
    except pdfium.PdfiumError:
        return {}
    has_picture = any(kind == raw.FPDF_PAGEOBJ_IMAGE for _, kind in objects)
    return {
        "text": text,
        "unseen": unseen,
        "drawn": drawn,
        "has_picture": has_picture,
        "is_blank": not objects,
    }


def _text(page: pdfium.PdfPage) -> str:
    """All of it, whatever its colour, and even if it lies off the page."""
    text_page = page.get_textpage()
    text: str = text_page.get_text_range()
    text_page.close()
    return text


def _objects(parent: Any, count: Any, get: Any) -> Iterator[tuple[Any, int]]:
    for index in range(count(parent)):
        item = get(parent, index)
        yield item, (kind := raw.FPDFPageObj_GetType(item))
        if kind == raw.FPDF_PAGEOBJ_FORM:
            yield from _objects(item, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject)


def _reveal(item: Any) -> bool:
    """PDFium skips text that has no width or names a stand-in. Other extractors do not."""
    marks = [raw.FPDFPageObj_GetMark(item, i) for i in range(raw.FPDFPageObj_CountMarks(item))]
    changes = [raw.FPDFPageObjMark_RemoveParam(item, mark, b"ActualText") for mark in marks]
    left, bottom, right, top = (ctypes.c_float() for _ in range(4))
    raw.FPDFPageObj_GetBounds(item, left, bottom, right, top)
    if right.value - left.value < _THINNEST:
        matrix = raw.FS_MATRIX(10, 0, 0, 10, left.value, bottom.value)
        raw.FPDFTextObj_SetFontSize(item, 1)
        changes.append(raw.FPDFPageObj_SetMatrix(item, matrix))
    return any(changes)


def _show_annotations(page: pdfium.PdfPage) -> bool:
    """Unhide them. Returns whether any draws something, which may differ from what it says."""
    draws = False
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_NONE)
        draws |= bool(raw.FPDFAnnot_HasKey(annotation, b"AP"))
        raw.FPDFPage_CloseAnnot(annotation)
    return draws


if __name__ == "__main__":
    main()
