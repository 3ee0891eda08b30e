"""Containers: ZIP, which Office and OpenDocument files are too, gzip and OLE."""

import gzip
import io
import struct
import zipfile
import zlib

from scout_guard.reading.documents.extraction import (
    Extraction,
    Gap,
    OpenEmbedded,
    Place,
    Unreadable,
)
from scout_guard.reading.documents.limits import Budget
from scout_guard.reading.documents.office import is_office, read_office

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    NotImplementedError,
    OSError,
    OverflowError,
    ValueError,
)
_ENCRYPTED = 0x1
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
"""`zipfile` unpacks the others with no limit on memory."""


def read_zip(data: bytes, budget: Budget, open_embedded: OpenEmbedded) -> Extraction:
    budget.members.spend(data.count(b"PK\x01\x02"))
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except _DAMAGE:
        raise Unreadable("damaged") from None
    entries = [entry for entry in archive.infolist() if entry.file_size]
    budget.unpacked.spend(sum(entry.file_size for entry in entries))
    extraction = Extraction()
    members = []  # Not by name: two may share one, and programs differ in which they take.
    for entry in entries:
        try:
            members.append((entry.filename, _unpack(archive, entry)))
        except Unreadable as error:
            place = Place(member=entry.filename)
            extraction.gaps.append(Gap("application/zip", error.cause, place))
    if is_office(archive.namelist()):
        extraction.extend(read_office(members, budget, open_embedded))
    else:
        for name, content in members:
            extraction.extend(open_embedded(content, name))
    return extraction


def read_gzip(data: bytes, budget: Budget, open_embedded: OpenEmbedded) -> Extraction:
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(data)).read(budget.unpacked.left + 1)
    except _DAMAGE:
        raise Unreadable("damaged") from None
    budget.unpacked.spend(len(content))
    return open_embedded(content, "")


def read_ole(data: bytes, budget: Budget, open_embedded: OpenEmbedded) -> Extraction:
    is_encrypted = "EncryptedPackage".encode("utf-16-le") in data
    raise Unreadable("encrypted" if is_encrypted else "unsupported format")


def _unpack(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.flag_bits & _ENCRYPTED:
        raise Unreadable("encrypted")
    if entry.compress_type not in _BOUNDED_METHODS:
        raise Unreadable("unsupported format")
    try:
        with archive.open(entry) as member:
            return member.read(entry.file_size)  # The size that was paid for, even if it lies.
    except _DAMAGE:
        raise Unreadable("damaged") from None
