"""Files, folders and standard input as texts."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from scout_guard.errors import ConfigurationError, InputTooLarge
from scout_guard.reading.files import decode_bytes

STDIN = Path("-")

_BYTES_PER_CHARACTER = 4


def expand(paths: Iterable[Path]) -> Iterator[Path]:
    """Each file under the paths, outside `.git`. A folder that cannot be listed is yielded too,
    so that reading it reports the fault."""
    for path in paths:
        if path == STDIN or not path.is_dir():
            yield path
            continue
        refused: list[OSError] = []
        for folder, subfolders, names in os.walk(path, onerror=refused.append):
            subfolders[:] = sorted(set(subfolders) - {".git"})
            links = (name for name in subfolders if Path(folder, name).is_symlink())
            files = (Path(folder, name) for name in sorted([*names, *links]))
            yield from (file for file in files if not (file.is_fifo() or file.is_socket()))
        yield from (Path(error.filename) for error in refused)


def read_text(path: Path, max_characters: int) -> str:
    limit = max_characters * _BYTES_PER_CHARACTER
    try:
        with open(
            sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN
        ) as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise ConfigurationError(f"cannot be opened: {error.strerror}") from None
    if len(data) > limit:
        raise InputTooLarge(f"is too large; max_characters is {max_characters:,}")
    if (text := decode_bytes(data)) is None:
        raise ConfigurationError("is not text in any encoding, so it was not checked")
    return text
