"""The Ray Data stage: one guard an actor."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import ray.data

from scout_guard import Channel, ConfigurationError, Guard, ScanFailed, ScanResult, ScoutGuardError
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.options import Options
from scout_guard.enforcement.reports import Origin
from scout_guard.integrations.ray.jsonl import READ_ERROR

_SPAN = {"start": pa.int64(), "end": pa.int64()}
_FINDING = _SPAN | {"score": pa.float64(), "detector": pa.string(), "reason": pa.string()}
_COLUMNS = {
    "flagged": pa.bool_(),
    "score": pa.float64(),
    "uncertain": pa.bool_(),
    "findings": pa.list_(pa.struct(_FINDING)),
    "requests": pa.list_(pa.struct(_SPAN)),
    "unread": pa.list_(pa.struct(_SPAN | {"kind": pa.string(), "is_document": pa.bool_()})),
    "error": pa.string(),
}


def scan_dataset(
    dataset: ray.data.Dataset,
    *,
    guard: Guard | None = None,
    column: str = "text",
    channel: Channel = "data",
    redact: bool = False,
    actors: int | None = None,
    batch_size: int = 128,
) -> ray.data.Dataset:
    """Add `scan_flagged`, `scan_score`, `scan_uncertain`, `scan_findings`, `scan_requests`,
    `scan_unread` and `scan_error` to every row. One that could not be checked is flagged, and has
    an error.

    Args:
        dataset: From `read_jsonl`, `ray.data.read_parquet` or any other source.
        guard: Each actor builds its own from this one's configuration, and reserves a CPU for
            each of its `threads` (one if that is not set).
        column: The column that holds the text.
        channel: As for `Guard.scan`.
        redact: Also add `scan_redacted`, the text without its findings.
        actors: The most actors to start. Default: as many as the cluster has room for.
        batch_size: Rows in one call to an actor.
    """
    guard = guard or Guard(threads=1)
    return dataset.map_batches(
        _Scanner,
        fn_constructor_args=(guard, column, channel, redact),
        batch_format="pyarrow",
        batch_size=batch_size,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=actors),
        num_cpus=guard.settings.threads or 1,
    )


class _Scanner:
    def __init__(self, guard: Guard, column: str, channel: Channel, redact: bool) -> None:
        self._guard, self._column, self._redact = guard, column, redact
        self._channel: Channel = channel

    def __call__(self, batch: pa.Table) -> pa.Table:
        rows = self._scan(batch)
        columns = _COLUMNS | ({"redacted": pa.large_string()} if self._redact else {})
        for name, kind in columns.items():
            if f"scan_{name}" in batch.column_names:  # The corpus was scanned before.
                batch = batch.drop_columns(f"scan_{name}")
            values = pa.array([row.get(name) for row in rows], kind)
            batch = batch.append_column(f"scan_{name}", values)
        return batch

    def _scan(self, batch: pa.Table) -> list[dict[str, Any]]:
        if self._column not in batch.column_names:
            raise ConfigurationError(f"the data has no column {self._column!r}")
        texts = batch[self._column].to_pylist()
        readable = [text for text in texts if isinstance(text, str)]
        scans = iter(self._guard.scan_many(readable, channel=self._channel, return_errors=True))
        has_causes = READ_ERROR in batch.column_names
        causes = batch[READ_ERROR].to_pylist() if has_causes else [None] * len(texts)
        outcomes = [
            next(scans) if isinstance(text, str) else ScanFailed(cause or "the row has no text")
            for text, cause in zip(texts, causes, strict=True)
        ]
        if self._guard.audit:  # Otherwise the columns are the only report.
            enforcer = Enforcer(self._guard, Options("redact" if self._redact else "monitor"))
            for origin, text, outcome in zip(_origins(batch), texts, outcomes, strict=True):
                enforcer.report_scan(origin, self._channel, text, outcome)
        return [self._row(outcome) for outcome in outcomes]

    def _row(self, outcome: ScanResult | ScoutGuardError) -> dict[str, Any]:
        if isinstance(outcome, ScanResult):
            return outcome.to_dict(redacted=self._redact)
        return {"flagged": True, "error": str(outcome)}


def _origins(batch: pa.Table) -> Iterator[Origin]:
    """A row is known by the `path` and `line` that `read_jsonl` gives it, or by an `id` column."""
    columns = [name for name in ("path", "id", "line") if name in batch.column_names]
    for row in batch.select(columns).to_pylist():
        name, line = row.get("path", row.get("id")), row.get("line")
        document = None if name is None else str(name)
        yield Origin("row", document=document, message=line if isinstance(line, int) else None)
