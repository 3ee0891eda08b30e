"""Data files for `eval`, `calibrate`, `train` and `learn`: JSON Lines or CSV, plain or gzipped."""

import csv
import gzip
import io
import json
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
)

from scout_guard.detectors.base import Attack
from scout_guard.errors import ConfigurationError
from scout_guard.inputs import Channel, Span
from scout_guard.reading.files import decode_bytes

_TEXT_COLUMNS = ("text", "eval_content")
DATA_FILE_SUFFIX = re.compile(r"\.(jsonl|ndjson|csv|tsv)(\.gz)?$", re.IGNORECASE)
_LABEL_WORDS = {"attack": True, "injection": True, "benign": False, "clean": False}
_AS_DECIMAL = re.compile(r"^([01])(?:[.,]0{1,2}|(?:[.,]0+)?e[+-]?0+|\.0+)$")
_HEADER_SEARCH_LINES = 10

_log = logging.getLogger("scout_guard")


class Row(BaseModel):
    """One example. SCOUT-450's column names are accepted too."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    text: str = Field(validation_alias=AliasChoices(*_TEXT_COLUMNS), repr=False)
    label: bool | None = Field(None, validation_alias=AliasChoices("label", "is_attack"))
    """True for an injection, None where it is not known."""
    channel: Channel = "data"
    goal: str | None = Field(None, validation_alias=AliasChoices("goal", "goal_text"), repr=False)
    policy: str | None = Field(
        None, validation_alias=AliasChoices("policy", "policy_text"), repr=False
    )
    spans: tuple[Span, ...] = ()
    """Where the injected text is, if that is known."""
    reason: Attack | None = None
    """The class of the attack, if that is known."""
    requests: tuple[Span, ...] | None = None
    """Where a harmless text asks something of its reader, if that is known."""
    language: str = ""
    """An ISO code, for text that is not in English."""
    role: str = ""
    """The part that the row plays in training. A `roles.toml` can give it instead."""
    held_out: bool | None = None
    """Whether training keeps the row for validation. None leaves that to the split."""
    id: str = ""
    dataset: str = ""
    """The name of the file that the row came from."""
    source: str = ""
    group: str = ""
    """Rows that share a payload or a document."""
    family: str = ""
    category: str = ""
    hiding: str = ""
    description: str = ""
    """Of its structure, for an anchor."""
    carrier: str = Field("", validation_alias=AliasChoices("carrier", "carrier_type"))

    @field_validator("label", "channel", mode="before")
    @classmethod
    def _as_typed_by_hand(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        word = unicodedata.normalize("NFKC", value).strip().lower()
        return _LABEL_WORDS.get(word, _AS_DECIMAL.sub(r"\1", word))

    @field_validator("spans", "requests", mode="before")
    @classmethod
    def _from_csv_cell(cls, value: object) -> object:
        return json.loads(value) if isinstance(value, str) else value


def load_rows(paths: Iterable[Path], *, labelled: bool = False) -> list[Row]:
    """Read files, and the data files in folders. A bad row raises an error that names its line."""
    rows = [row for path in paths for file in _data_files(path) for row in _read(file, labelled)]
    if not rows:
        raise ConfigurationError("the data holds no rows")
    return rows


def load_verdicts(file: Path) -> dict[str, bool]:
    """A judge's recorded verdicts: a JSON object from row id to 1 (attack) or 0."""
    try:
        return TypeAdapter(dict[str, bool]).validate_json(decode_bytes(file.read_bytes()) or "")
    except ValidationError:
        raise ConfigurationError(f"{file}: expected a JSON object from row id to 0 or 1") from None


def _data_files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.iterdir() if DATA_FILE_SUFFIX.search(file.name))
    return [path]


def json_records(paths: Iterable[Path]) -> Iterator[tuple[Path, int, dict[str, Any]]]:
    """The objects in those of the data files that are JSON Lines, each with its file and line."""
    for file in (file for path in paths for file in _data_files(path)):
        if (text := _text(file)).lstrip().startswith("{"):
            yield from ((file, *each) for each in _json_records(file, text))


def _text(file: Path) -> str:
    try:
        data = file.read_bytes()
        text = decode_bytes(gzip.decompress(data) if file.suffix.lower() == ".gz" else data)
    except (OSError, EOFError) as error:
        raise ConfigurationError(f"{file}: {getattr(error, 'strerror', None) or error}") from error
    if text is None:
        raise ConfigurationError(f"{file}: not text; save it as JSON Lines or CSV")
    return text


def _read(file: Path, labelled: bool) -> Iterator[Row]:
    text, name = _text(file), DATA_FILE_SUFFIX.sub("", file.name)
    is_json = text.lstrip().startswith(("{", "[")) or not text.strip()
    for line, record in (_json_records if is_json else _csv_records)(file, text):
        fields = {key: value for key, value in record.items() if value not in (None, "")}
        texts = [record[column] for column in _TEXT_COLUMNS if column in record]
        # A short line of CSV lacks the cell, but a JSON object without the key is a mistake.
        if (texts or not is_json) and not any(str(t).strip() for t in texts if t is not None):
            _log.warning("%s, line %d: the row has no text, and is left out", file, line)
            continue
        try:
            row = Row.model_validate({"id": f"{name}:{line}", "dataset": name} | fields)
        except ValidationError as error:
            problem = error.errors()[0]
            raise ConfigurationError(
                f"{file}, line {line}: '{problem['loc'][0]}': {problem['msg']}"
            ) from None
        if labelled and row.label is None:
            raise ConfigurationError(f"{file}, line {line}: no 'label' (1 attack, 0 benign)")
        yield row


def _json_records(file: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise ConfigurationError(f"{file}, line {number}: expected one JSON object a line")
        yield number, record


def _csv_records(file: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    lines = io.StringIO(text, newline="").readlines()
    skipped, delimiter, columns = _find_header(file, lines)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    is_spaced = f"{delimiter} " in lines[skipped - 1]
    reader = csv.reader(
        lines[skipped:], delimiter=delimiter, strict=True, skipinitialspace=is_spaced
    )
    line = skipped + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(columns) :]):
                raise csv.Error(f"more cells than columns; quote text that holds '{delimiter}'")
            if any(cell.strip() for cell in cells):
                yield line, dict(zip(columns, cells, strict=False))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ConfigurationError(f"{file}, line {line}: {error}") from error


def _find_header(file: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header is the first line with a text column: spreadsheets put titles above it."""
    for number, line in enumerate(lines[:_HEADER_SEARCH_LINES], 1):
        for delimiter in ",;\t|":
            columns = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
            if set(columns) & set(_TEXT_COLUMNS):
                return number, delimiter, columns
    raise ConfigurationError(
        f"{file}: line 1 is no JSON object, and there is no CSV header with a 'text' column"
    )
