"""Containers: ZIP, which Office and OpenDocument files are too, gzip and tar."""

import gzip
import io
import struct
import tarfile
import zipfile
import zlib

from scout_guard.reading.documents.extraction import (
    Extraction,
    Gap,
    OpenEmbedded,
    Place,
    Unreadable,
    open_all,
)
from scout_guard.reading.documents.limits import Budget
from scout_guard.reading.documents.office import is_office, read_office

_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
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
        extraction.extend(open_all(members, open_embedded))
    return extraction


def read_gzip(data: bytes, budget: Budget, open_embedded: OpenEmbedded) -> Extraction:
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(data)).read(budget.unpacked.left + 1)
    except _DAMAGE:
        raise Unreadable("damaged") from None
    budget.unpacked.spend(len(content))
    return open_embedded(content, "")


def read_tar(data: bytes, budget: Budget, open_embedded: OpenEmbedded) -> Extraction:
    members = []
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
            for entry in archive:
                budget.members.spend(1)
                if entry.isfile() and (member := archive.extractfile(entry)):
                    budget.unpacked.spend(entry.size)  # A sparse file is larger than its bytes.
                    members.append((entry.name, member.read()))
    except _DAMAGE:
        raise Unreadable("damaged") from None
    return open_all(members, open_embedded)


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
