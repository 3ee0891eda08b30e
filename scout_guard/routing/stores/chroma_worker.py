"""The only code that touches Chroma. It runs as a script, in a process that makes one write.

Chroma's embedded client damages a folder that two processes hold open, hangs in a forked child,
and its HTTP client has no timeout. A short-lived process with a lock and a deadline has none of
these faults. It imports nothing of scout-guard, so that it starts quickly.
"""

import hashlib
import json
import os
import sys
import uuid
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, cast

if TYPE_CHECKING:
    from chromadb.api import ClientAPI
    from chromadb.api.client import Client
    from chromadb.config import Settings

FORMAT = 1
HEADER = "scout-guard"
"""The collection whose metadata holds the format and the stamp."""
SNAPSHOT = "snapshot.json"
VECTORS = "vectors/"

Tables = dict[str, dict[str, Any]]
"""JSON values by table and key. A table is one collection. In a write, None deletes."""

_LOCK_SECONDS = 90
_NO_VECTOR = [0.0]
"""Chroma wants a vector for every row, and would download a model to make one."""


class Snapshot(TypedDict):
    format: int
    stamp: str
    """New after every write."""
    shelves: Tables
    """The tables, under the name that format 1 gave them."""


def _update_folder(folder: Path, changes: Tables) -> Snapshot:
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock", timeout=_LOCK_SECONDS):
        import chromadb

        file, draft = folder / SNAPSHOT, folder / f"{SNAPSHOT}.draft"
        client = chromadb.PersistentClient(folder / "chroma", _settings())
        with cast("Client", client):  # Closed before the lock is released.
            if file.exists() and not _header(client).get("stamp"):
                _update(client, json.loads(file.read_bytes())["shelves"])  # The database was lost.
            snapshot = _update(client, changes)
        if snapshot["format"] == FORMAT:
            with draft.open("w") as stream:
                json.dump(snapshot, stream, separators=(",", ":"))
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(file)
        return snapshot


def _update_server(host: str, port: int, is_tls: bool, changes: Tables) -> Snapshot:
    import chromadb

    return _update(chromadb.HttpClient(host, port, is_tls, settings=_settings()), changes)


def _settings() -> "Settings":
    from chromadb.config import Settings

    return Settings(anonymized_telemetry=False)


def _header(client: "ClientAPI") -> dict[str, Any]:
    header = client.get_or_create_collection(
        HEADER, metadata={"format": FORMAT}, embedding_function=None
    )
    return dict(header.metadata)


def _update(client: "ClientAPI", changes: Tables) -> Snapshot:
    header = _header(client)
    if header["format"] != FORMAT:
        return Snapshot(format=header["format"], stamp="", shelves={})
    if changes or "stamp" not in header:
        for table, rows in changes.items():
            _write(client, table, rows)
        header["stamp"] = uuid.uuid4().hex
        client.get_collection(HEADER, embedding_function=None).modify(metadata=header)
    # The stamp is older than the rows, so a write that lands in between is fetched next time.
    return Snapshot(format=FORMAT, stamp=header["stamp"], shelves=_read(client))


def _write(client: "ClientAPI", table: str, rows: dict[str, Any]) -> None:
    name = f"{HEADER}-{table.partition('/')[0]}-{hashlib.sha256(table.encode()).hexdigest()[:12]}"
    collection = client.get_or_create_collection(
        name, metadata={"shelf": table}, embedding_function=None
    )
    remaining = iter(rows)
    while keys := list(islice(remaining, client.get_max_batch_size())):
        if deleted := [key for key in keys if rows[key] is None]:
            collection.delete(deleted)
        if kept := [key for key in keys if rows[key] is not None]:
            values = [rows[key] for key in kept]
            if table.startswith(VECTORS):
                collection.upsert(kept, values)
            else:
                blanks: Any = [_NO_VECTOR] * len(kept)
                collection.upsert(kept, blanks, documents=[*map(json.dumps, values)])


def _read(client: "ClientAPI") -> Tables:
    tables: Tables = {}
    for collection in client.list_collections():
        if collection.name.startswith(f"{HEADER}-") and "shelf" in (collection.metadata or {}):
            table = collection.metadata["shelf"]
            is_vectors = table.startswith(VECTORS)
            rows: Any = collection.get(include=["embeddings" if is_vectors else "documents"])
            values = (
                rows["embeddings"].tolist() if is_vectors else map(json.loads, rows["documents"])
            )
            tables[table] = dict(zip(rows["ids"], values, strict=True))
    return tables


def _answer(request: dict[str, Any]) -> Snapshot | dict[str, str]:
    try:
        if "folder" in request:
            return _update_folder(Path(request["folder"]), request["changes"])
        return _update_server(request["host"], request["port"], request["tls"], request["changes"])
    except Exception as error:  # Only an OS error's own words: Chroma's may quote a row.
        return {"error": getattr(error, "strerror", None) or f"{type(error).__name__} in Chroma"}


if __name__ == "__main__":
    # One line, not the whole stream: a fork of the caller may hold the pipe open.
    json.dump(_answer(json.loads(sys.stdin.readline())), sys.stdout)
