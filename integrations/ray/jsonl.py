"""Reads JSON Lines a line at a time. Ray's own reader fails a whole file for one bad line."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray.data
from ray.data.datasource import FileBasedDatasource

READ_ERROR = "read_error"

_SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "line": pa.int64(),
        "record": pa.large_string(),
        "text": pa.large_string(),
        READ_ERROR: pa.string(),
    }
)
_LINES_PER_BLOCK = 1024
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def read_jsonl(
    paths: str | Path | Sequence[str | Path], *, field: str = "text"
) -> ray.data.Dataset:
    """A row for each line that is not blank, from files or folders, plain or compressed.

    The columns are `path`, `line`, `record` (the line itself), `text` (its `field`), and
    `read_error`, which says why a line has no text.
    """
    names = [paths] if isinstance(paths, str | Path) else paths
    dataset: ray.data.Dataset = ray.data.read_datasource(_Lines([*map(str, names)], field))
    return dataset


class _Lines(FileBasedDatasource):
    def __init__(self, paths: list[str], field: str) -> None:
        super().__init__(paths)
        self._field = field

    def _read_stream(self, f: pa.NativeFile, path: str) -> Iterator[pa.Table]:
        lines = io.TextIOWrapper(f, "utf-8-sig", errors="surrogateescape")
        rows = (
            {"path": path, "line": number} | _parse(line.rstrip("\n"), self._field)
            for number, line in enumerate(lines, 1)
            if line.strip()
        )
        while block := list(islice(rows, _LINES_PER_BLOCK)):
            yield pa.Table.from_pylist(block, _SCHEMA)


def _parse(line: str, field: str) -> dict[str, Any]:
    if _SURROGATE.search(line):
        escaped = line.encode(errors="surrogateescape").decode(errors="backslashreplace")
        return {"record": escaped, READ_ERROR: "the line is not UTF-8"}
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {"record": line, READ_ERROR: "the line is not JSON"}
    if not isinstance(record, dict) or not isinstance(text := record.get(field), str):
        return {"record": line, READ_ERROR: f"the line has no string in {field!r}"}
    # Arrow cannot hold a lone surrogate. Its stand-in keeps the offsets.
    return {"record": line, "text": _SURROGATE.sub("\ufffd", text)}
