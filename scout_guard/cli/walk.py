"""The files under some paths, without those that Git ignores."""

import os
import shutil
import subprocess
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from scout_guard.errors import ConfigurationError

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

STDIN = Path("-")

_Rules = tuple[tuple[Path, "GitIgnoreSpec"], ...]
"""Each list of patterns with its folder, the outermost first."""


class Walk:
    """`exclude` holds patterns in the syntax of `.gitignore`."""

    def __init__(self, exclude: Sequence[str] = (), *, follow_gitignore: bool = True) -> None:
        self.left_out = 0
        """How many files and folders were ignored or excluded."""
        try:
            self._exclude = _compile(map(_as_pattern, exclude)) if exclude else None
        except ValueError as error:
            raise ConfigurationError(f"--exclude: {error}") from None
        self._follow_gitignore = follow_gitignore
        self._visited: set[Path] = set()

    def files(self, paths: Iterable[Path]) -> Iterator[Path]:
        """A folder that cannot be listed is yielded too, so that reading it reports the fault."""
        for path in dict.fromkeys(paths):
            if path == STDIN or not os.path.isdir(path):  # noqa: PTH112 (it never raises)
                if path == STDIN or not self._is_excluded(path, path.parent, is_folder=False):
                    yield path
                else:
                    self.left_out += 1
                continue
            # Links wait, so that a folder is reported under its own name if it has one here.
            folders = deque([(path, self._inherited_rules(path))])
            while folders:
                yield from self._walk(*folders.popleft(), path, folders)

    def _walk(
        self, start: Path, inherited: _Rules, root: Path, links: deque[tuple[Path, _Rules]]
    ) -> Iterator[Path]:
        waiting = [(start, inherited)]
        while waiting:
            folder, rules = waiting.pop()
            if (real := folder.resolve()) in self._visited:
                continue
            self._visited.add(real)
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            except OSError:
                yield folder
                continue
            rules = self._with_own_rules(_absolute(folder), rules)
            subfolders = []
            for entry in entries:
                path, is_folder = folder / entry.name, os.path.isdir(entry)  # noqa: PTH112
                if entry.name == ".git" or not (is_folder or _is_readable_kind(entry)):
                    continue
                if self._is_excluded(path, root, is_folder) or _is_ignored(path, rules, is_folder):
                    self.left_out += 1
                elif not is_folder:
                    yield path
                elif entry.is_symlink():
                    links.append((path, rules))
                else:
                    subfolders.append((path, rules))
            waiting += reversed(subfolders)

    def _is_excluded(self, path: Path, root: Path, is_folder: bool) -> bool:
        """A pattern may start at the working folder or at the one that is scanned."""
        path, bases = _absolute(path), (Path.cwd(), _absolute(root))
        return self._exclude is not None and any(
            self._exclude.match_file(_relative(path, base, is_folder))
            for base in bases
            if path.is_relative_to(base)
        )

    def _inherited_rules(self, folder: Path) -> _Rules:
        """Those of the folders above it in its repository, unless they ignore the folder itself."""
        folder = _absolute(folder)
        rules: _Rules = ()
        if top := _repository(folder):
            for above in reversed(folder.parents):
                if above.is_relative_to(top):
                    rules = self._with_own_rules(above, rules)
        return () if _matches(folder, rules, is_folder=True) else rules

    def _with_own_rules(self, folder: Path, rules: _Rules) -> _Rules:
        if not self._follow_gitignore:
            return rules
        if os.path.lexists(folder / ".git"):
            rules = ()
        files = (folder / ".git" / "info" / "exclude", folder / ".gitignore")
        lines = [line for file in files for line in _pattern_lines(file)]
        return (*rules, (folder, _compile(lines))) if lines else rules


def _is_readable_kind(entry: os.DirEntry[str]) -> bool:
    """Not a pipe, a device or a link that leads nowhere."""
    return os.path.isfile(entry) if entry.is_symlink() else entry.is_file()  # noqa: PTH113


def _is_ignored(path: Path, rules: _Rules, is_folder: bool) -> bool:
    """As in Git, nothing committed is ignored. Otherwise a change could hide itself."""
    if not _matches(path := _absolute(path), rules, is_folder):
        return False
    top = _repository(path.parent)
    return not top or path not in _tracked(top)


def _matches(path: Path, rules: _Rules, is_folder: bool) -> bool:
    verdicts = (spec.check_file(_relative(path, base, is_folder)) for base, spec in rules[::-1])
    return next((each.include for each in verdicts if each.include is not None), False)


@cache
def _repository(folder: Path) -> Path | None:
    return next(
        (each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None
    )


@cache
def _tracked(top: Path) -> frozenset[Path]:
    """The files in the index, and their folders."""
    if not (git := shutil.which("git")):
        return frozenset()
    # A repository's own settings can name a program to run as its monitor.
    command = [git, "-C", str(top), "-c", "core.fsmonitor=false", "ls-files", "-z"]
    listing = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout
    files = {top / os.fsdecode(name) for name in listing.split(b"\0") if name}
    return frozenset(files).union(*((p, *p.parents) for p in {file.parent for file in files}))


def _pattern_lines(file: Path) -> Iterator[str]:
    """Git passes over a list that it cannot read, and a line that is no pattern."""
    try:
        text = file.read_text("utf-8-sig", "surrogateescape") if file.is_file() else ""
    except OSError:
        return
    for line in text.splitlines():
        try:
            _compile([line])
        except ValueError:
            continue
        yield line


def _compile(patterns: Iterable[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns, backend="simple")


def _as_pattern(typed: str) -> str:
    return typed[1:] if typed.startswith("./") else typed


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (links must stay as they are)


def _relative(path: Path, base: Path, is_folder: bool) -> str:
    return path.relative_to(base).as_posix() + "/" * is_folder
