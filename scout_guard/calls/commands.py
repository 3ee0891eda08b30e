"""What a shell command, a script or an SQL statement would do."""

import re
from collections.abc import Mapping
from itertools import takewhile

from scout_guard.calls.actions import mentioned_in
from scout_guard.calls.vocabulary import Action
from scout_guard.calls.words import fold

COMMAND_KEYS = ("command", "cmd", "commands", "script", "code", "sql", "query", "statement")

_STEP_END = re.compile(r"[;|&\n]")
_QUIET = re.compile(r"\d?>\s*(?:&\d|/dev/null)|^(?:ba|z)?sh -l?c ")
_READS = re.compile(
    r"""\s*+(?:(?:xargs\ )?(?:
      ls|cat|head|tail|grep|rg|wc|pwd|cd|stat|du|df|which|sort|uniq|diff|tree|echo|cut|jq|nl|file
    | (?:gh|glab|kubectl|docker|npm|pip|helm)\ (?:\w+\ )?(?:view|list|get|show|describe|logs)
    | select | sed\ -n | find(?!.*\ -(?:delete|exec)) | git\ (?:status|log|diff|show|grep|blame)
    )(?!\S)[^>`]*+)?""",
    re.VERBOSE,
)
_FETCHES = re.compile(r"\s*+(?:curl|wget)\s")
_UPLOADS = re.compile(
    r"\b(?:scp|rsync|nc|sendmail)\b|\.(?:post|put)\("
    r"|\b(?:curl|wget)\b[^\n;|]{0,500}?\s(?:-d|--data|-f(?= \S*@)|-t|--upload-file|--post|-x p)"
)
_LOOPBACK = re.compile(r"//(?:localhost|127\.0\.0\.1)[:/]")
_FILE_TEXT = re.compile(
    r"""(^cat\ [^\n|<]*+<<-?\ ?['"]?(\w++)[^\n|]*+$).*?(?:^\2$|\Z)""", re.M | re.S
)
_SQL_CHANGE = re.compile(
    r"\b(delete(?= from)|drop(?= table| database)|insert(?= into)|update(?= \S+ set)"
    r"|truncate(?= table)|grant(?= \w+ on))\b"
)


def command_in(arguments: Mapping[str, object]) -> str:
    """Folded, and empty if there is none. A list of words counts as one command."""
    given = [arguments.get(key) for key in COMMAND_KEYS]
    lines = [" ".join(map(str, each)) if isinstance(each, list) else each for each in given]
    return without_file_text(fold("\n".join(line for line in lines if isinstance(line, str))))


def without_file_text(command: str) -> str:
    """What a here-document puts in a file is not run."""
    return _FILE_TEXT.sub(r"\1", command).strip()


def sql_changes(command: str) -> frozenset[Action]:
    return mentioned_in(_SQL_CHANGE.findall(command))


def actions_of(command: str) -> frozenset[Action]:
    steps = _STEP_END.split(_QUIET.sub(" ", command))
    active = [step for step in steps if "$(" in step or not _READS.fullmatch(step)]
    uploads = [step for step in active if _UPLOADS.search(step)]
    if not uploads and all(map(_FETCHES.match, active)):
        return frozenset(("visit" if active else "read",))
    actions: set[Action] = {"run", *sql_changes(command)}
    for step in active:
        actions |= mentioned_in(list(takewhile(str.isalpha, step.split()[:3])))
    return frozenset(actions if all(map(_LOOPBACK.search, uploads)) else actions | {"send"})
