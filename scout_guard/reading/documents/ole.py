"""OLE files: Office's wrapper for embedded files, and its formats from before 2007."""

import io
import re

import olefile

from scout_guard.errors import InputTooLarge
from scout_guard.reading.documents.extraction import (
    Extraction,
    OpenEmbedded,
    Unreadable,
    open_all,
)
from scout_guard.reading.documents.limits import Budget

_OLD_FORMATS = re.compile(
    r"WordDocument|Workbook|Book|PowerPoint Document|VisioDocument|Quill|FileHeader|__substg.*",
    re.IGNORECASE,
)
_PACKAGE = "\x01Ole10Native"
_PACKAGE_HEADER = re.compile(
    rb".{6}(?P<name>[^\0]*+)\0[^\0]*+\0.{8}[^\0]*+\0(?P<size>.{4})", re.DOTALL
)
_BOOKKEEPING = ("\x01Ole", "\x01CompObj", "\x03ObjInfo")
_LONGEST_BOOKKEEPING = 128
_SECTOR_BYTES = 512
_TABLE_SIZES = (slice(44, 48), slice(64, 68), slice(72, 76))


def read_ole(data: bytes, budget: Budget, open_embedded: OpenEmbedded) -> Extraction:
    # olefile believes the header, and would follow a loop for as long as that says.
    if any(int.from_bytes(data[at], "little") * _SECTOR_BYTES > len(data) for at in _TABLE_SIZES):
        raise Unreadable("damaged")
    try:
        streams = _streams(data, budget)
    except (InputTooLarge, Unreadable):
        raise
    except Exception:  # Damage comes out of olefile as errors of many types.
        raise Unreadable("damaged") from None
    return open_all(filter(_has_content, map(_unwrapped, streams)), open_embedded)


def _streams(data: bytes, budget: Budget) -> list[tuple[str, bytes]]:
    with olefile.OleFileIO(io.BytesIO(data), raise_defects=olefile.DEFECT_INCORRECT) as file:
        paths = file.listdir()
        names = {name for path in paths for name in path}
        if "EncryptedPackage" in names:
            raise Unreadable("encrypted")
        if any(map(_OLD_FORMATS.fullmatch, names)):
            raise Unreadable("unsupported format")
        budget.members.spend(len(paths))
        budget.unpacked.spend(file.root.size + sum(map(file.get_size, paths)))
        return [(path[-1], file.openstream(path).read()) for path in paths]


def _unwrapped(stream: tuple[str, bytes]) -> tuple[str, bytes]:
    """A file that was dropped into a document stands behind its name and two paths."""
    name, content = stream
    if name == _PACKAGE and (header := _PACKAGE_HEADER.match(content)):
        end = header.end() + int.from_bytes(header["size"], "little")
        return header["name"].decode("latin-1"), content[header.end() : end]
    return stream


def _has_content(stream: tuple[str, bytes]) -> bool:
    name, content = stream
    return name not in _BOOKKEEPING or len(content) > _LONGEST_BOOKKEEPING
