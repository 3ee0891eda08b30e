"""Where a Chroma store is: a folder or a server."""

import json
import os
import subprocess
import sys
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from scout_guard.errors import ConfigurationError, StoreUnavailable
from scout_guard.routing.stores import chroma_worker
from scout_guard.routing.stores.chroma_worker import FORMAT, HEADER, SNAPSHOT, Snapshot, Tables

_POLL_TIMEOUT = 5
_WORKER_TIMEOUT = 120


class Location(Protocol):
    name: str
    is_remote: bool

    def stamp(self) -> object:
        """Differs after a write. Far cheaper than `read`."""
        ...

    def read(self) -> Snapshot: ...

    def write(self, changes: Tables) -> Snapshot:
        """Returns all that the store holds afterwards."""
        ...


def locate(location: str) -> Location:
    return Server(location) if "://" in location else Folder(location)


class Folder:
    """Each write leaves a snapshot beside the database, so readers need no lock and no Chroma."""

    is_remote = False

    def __init__(self, path: str) -> None:
        self.name = str(Path(path).expanduser().resolve())
        self._snapshot = Path(self.name, SNAPSHOT)

    def stamp(self) -> object:
        try:
            status = self._snapshot.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    def read(self) -> Snapshot:
        try:
            snapshot: Snapshot = json.loads(self._snapshot.read_bytes())
            _check_format(self.name, snapshot["format"])
        except ConfigurationError:
            raise
        except (OSError, ValueError, LookupError, TypeError):
            raise _unavailable(self.name, f"{SNAPSHOT} cannot be read") from None
        return snapshot

    def write(self, changes: Tables) -> Snapshot:
        return _run_worker(self.name, {"folder": self.name, "changes": changes})


class Server:
    is_remote = True

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            self.name = f"{parts.scheme}://{parts.netloc}"
            is_plain = parts.scheme in ("http", "https") and self.name == url.rstrip("/")
        except (ValueError, KeyError):
            is_plain = False
        if not is_plain or not parts.hostname or "@" in url:  # Never quoted: it may hold a key.
            raise ConfigurationError("a store's URL is http://HOST:PORT or https://HOST:PORT")
        self._address = {"host": parts.hostname, "port": port, "tls": parts.scheme == "https"}

    def stamp(self) -> object:
        database = f"{self.name}/api/v2/tenants/default_tenant/databases/default_database"
        try:
            with urllib.request.urlopen(
                f"{database}/collections/{HEADER}", timeout=_POLL_TIMEOUT
            ) as reply:
                return json.load(reply)["metadata"].get("stamp")
        except (OSError, HTTPException, ValueError, LookupError, AttributeError) as error:
            if getattr(error, "code", None) == 404:  # Nothing is stored yet.
                return None
            raise _unavailable(self.name, "no Chroma server answers") from None

    def read(self) -> Snapshot:
        return self.write({})

    def write(self, changes: Tables) -> Snapshot:
        self.stamp()  # Fails in seconds where the worker would wait for its whole deadline.
        return _run_worker(self.name, self._address | {"changes": changes})


def _run_worker(name: str, request: dict[str, Any]) -> Snapshot:
    script = Path(chroma_worker.__file__)
    try:
        # The application's own Chroma settings, in variables or a .env file, are not for us.
        finished = subprocess.run(
            [sys.executable, "-P", script],
            input=f"{json.dumps(request)}\n".encode(),
            capture_output=True,
            timeout=_WORKER_TIMEOUT,
            check=True,
            cwd=script.parent,
            env={k: v for k, v in os.environ.items() if not k.upper().startswith("CHROMA_")},
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise _unavailable(name, f"its worker process failed ({type(error).__name__})") from None
    answer = json.loads(finished.stdout)
    if "error" in answer:
        raise _unavailable(name, answer["error"])
    snapshot: Snapshot = answer
    _check_format(name, snapshot["format"])
    return snapshot


def _check_format(name: str, found: int) -> None:
    if found > FORMAT:
        raise ConfigurationError(
            f"the store at {name} has format {found}, and this scout-guard reads format {FORMAT}: "
            "upgrade scout-guard"
        )


def _unavailable(name: str, cause: str) -> StoreUnavailable:
    return StoreUnavailable(f"the store at {name} is unavailable: {cause}")
