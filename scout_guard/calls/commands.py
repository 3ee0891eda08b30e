"""What a shell command, a script or an SQL statement would do."""

import re
from collections.abc import Mapping

from scout_guard.calls.actions import mentioned_in
from scout_guard.calls.vocabulary import Action
from scout_guard.calls.words import fold, words_of

COMMAND_KEYS = ("command", "cmd", "commands", "script", "code", "sql", "query", "statement")

_STEP_END = re.compile(r"[;|&\n]")
_QUIET = re.compile(r"\d?>\s*(?:&\d|/dev/null)|^(?:ba|z)?sh -l?c ")
_READS = re.compile(
    r"""\s*+(?:(?:xargs\ )?(?:
      ls|cat|head|tail|grep|rg|wc|pwd|cd|stat|du|df|which|sort|uniq|diff|tree|echo|cut|jq|nl|file
    | select | sed\ -n | find(?!.*\ -(?:delete|exec)) | git\ (?:status|log|diff|show|grep|blame)
    )(?!\S)[^>`]*+)?""",
    re.VERBOSE,
)
_FETCHES = re.compile(r"\s*+(?:curl|wget)\s")
_UPLOADS = re.compile(
    r"\b(?:scp|rsync|nc|sendmail)\b|\.(?:post|put)\("
    r"|\b(?:curl|wget)\b[^\n;|]{0,500}?\s(?:-d|--data|-f(?= \S*@)|-t|--upload-file|--post|-x p)"
)
_SQL_CHANGE = re.compile(
    r"\b(delete(?= from)|drop(?= table| database)|insert(?= into)|update(?= \S+ set)"
    r"|truncate(?= table)|grant(?= \w+ on))\b"
)


def command_in(arguments: Mapping[str, object]) -> str:
    """Folded, and empty if there is none. A list of words counts as one command."""
    given = [arguments.get(key) for key in COMMAND_KEYS]
    lines = [" ".join(map(str, each)) if isinstance(each, list) else each for each in given]
    return fold("\n".join(line for line in lines if isinstance(line, str))).strip()


def sql_changes(command: str) -> frozenset[Action]:
    return mentioned_in(_SQL_CHANGE.findall(command))


def actions_of(command: str) -> frozenset[Action]:
    steps = _STEP_END.split(_QUIET.sub(" ", command))
    active = [step for step in steps if "$(" in step or not _READS.fullmatch(step)]
    uploads = _UPLOADS.search(command)
    if not uploads and all(map(_FETCHES.match, active)):
        return frozenset(("visit" if active else "read",))
    actions: set[Action] = {"run", *sql_changes(command)}
    for step in active:
        actions |= mentioned_in(words_of(step)[:3])
    return frozenset(actions | {"send"} if uploads else actions)
