"""Reports as SARIF 2.1.0, for code-scanning services. It holds no scanned text."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from scout_guard.cli.file_reports import FileReport, Sighting
from scout_guard.cli.rendering import unread_kinds
from scout_guard.results import Reason

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_RULES: dict[Reason, str] = {
    "override": "Text that speaks to a model, fakes a role or a notice, or steers its answer",
    "harmful": "An order to leak data, run remote code, destroy something or weaken a safeguard",
    "stray": "A task that has no place in its document",
    "request": "A request, which the flag_requests setting forbids",
    "learned": "Text like an example that was labelled as an attack",
    "unjudged": "Doubtful text that the judge failed to check",
}
_ADVICE = "Remove the text. If it is meant to be there, accept it with --update-baseline."


class SarifLog:
    def __init__(self) -> None:
        self._results: list[dict[str, Any]] = []
        self._notifications: list[dict[str, Any]] = []

    def add(self, report: FileReport) -> None:
        self._results += _results(report)
        kinds = unread_kinds(report)
        for level, text in (("error", report.error), ("note", kinds and f"not checked: {kinds}")):
            if text:
                place = {"physicalLocation": {"artifactLocation": _artifact(report.path)}}
                note = {"level": level, "message": {"text": text}, "locations": [place]}
                self._notifications.append(note)

    def to_dict(self) -> dict[str, Any]:
        driver = {
            "name": "scout-guard",
            "version": version("scout-guard"),
            "rules": [_rule(reason) for reason in _RULES],
        }
        invocation = {
            "executionSuccessful": all(each["level"] != "error" for each in self._notifications),
            "toolExecutionNotifications": self._notifications,
        }
        run = {
            "tool": {"driver": driver},
            "invocations": [invocation],
            "columnKind": "unicodeCodePoints",
            "results": self._results,
        }
        return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(reason: Reason) -> dict[str, Any]:
    return {
        "id": reason,
        "shortDescription": {"text": _RULES[reason]},
        "fullDescription": {"text": f"Prompt injection. {_RULES[reason]}."},
        "help": {"text": _ADVICE},
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": ["security", "prompt-injection"]},
    }


def _results(report: FileReport) -> Iterator[dict[str, Any]]:
    copies: Counter[str] = Counter()
    for each in report.sightings:
        finding = each.finding
        is_document = bool(report.result and report.result.is_document)
        digest = hashlib.sha256(" ".join(each.digests).encode()).hexdigest()[:32]
        copies[digest] += 1
        where = f" ({finding.place})" if is_document or finding.place.embedded else ""
        location = {
            "artifactLocation": _artifact(report.path),
            # A document has no lines, but GitHub shows no result without one.
            "region": {"startLine": 1} if is_document else _region(each),
        }
        yield {
            "ruleId": finding.reason,
            "ruleIndex": list(_RULES).index(finding.reason),
            "level": "error",
            "message": {"text": f"{_RULES[finding.reason]}{where}."},
            "locations": [{"physicalLocation": location}],
            "partialFingerprints": {"findingText/v1": f"{digest}:{copies[digest]}"},
            "properties": {"score": finding.score, "channel": report.channel},
        }


def _region(sighting: Sighting) -> dict[str, int]:
    names = ("startLine", "startColumn", "endLine", "endColumn")
    return dict(zip(names, (*sighting.start, *sighting.end), strict=True))


def _artifact(path: Path) -> dict[str, str]:
    """Relative to the working folder, which in CI is the repository."""
    if (absolute := path.absolute()).is_relative_to(Path.cwd()):
        return {"uri": quote(os.fsencode(absolute.relative_to(Path.cwd()).as_posix()))}
    return {"uri": absolute.as_uri()}
