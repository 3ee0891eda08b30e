"""Scans the parts of items, and works out what a cleaned copy of each would hold."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace

from scout_guard.enforcement.bundles import Bundle, Place
from scout_guard.enforcement.notices import NOTICES, UNREADABLE
from scout_guard.enforcement.parts import Field, File, Item, Path, Text, path_name
from scout_guard.enforcement.reports import PartFinding
from scout_guard.enforcement.scanner import Scanner
from scout_guard.errors import InputTooLarge, ScanFailed, ScoutGuardError
from scout_guard.inputs import Channel
from scout_guard.pipeline.files import FileFinding, FileScanResult
from scout_guard.reading import Unread
from scout_guard.results import Finding, Route, ScanResult


@dataclass
class Inspection:
    """What the scans of one item's parts found."""

    withholds: Callable[[Unread], bool]
    error: ScoutGuardError | None = None
    scans: list[ScanResult] = field(default_factory=list, repr=False)
    findings: list[PartFinding] = field(default_factory=list)
    places: list[Place] = field(default_factory=list, repr=False)
    """For each finding, the string that its offsets index."""
    unread: list[Unread] = field(default_factory=list)
    replacements: dict[Path, object] = field(default_factory=dict, repr=False)
    is_separable: bool = True
    """Whether the replacements take out all that must go."""
    file_texts: dict[Path, str] = field(default_factory=dict, repr=False)

    @property
    def result(self) -> ScanResult:
        """The scans as one result, which holds no text."""
        riskiest = max(self.scans, key=lambda scan: (scan.flagged, scan.score), default=None)
        route = riskiest.route if riskiest else Route()
        causes = (scan.route.judge_error for scan in self.scans)
        return ScanResult(
            flagged=any(scan.flagged for scan in self.scans),
            score=riskiest.score if riskiest else 0.0,
            uncertain=any(scan.uncertain for scan in self.scans),
            findings=tuple(self.findings),
            unread=tuple(self.unread),
            redacted="",
            route=replace(
                route,
                judge_error=next(filter(None, causes), None),
                used_goal=any(scan.route.used_goal for scan in self.scans),
            ),
        )

    def add_bundle(self, bundle: Bundle, scan: ScanResult) -> None:
        self.scans.append(scan)
        for finding in scan.findings:
            for place in bundle.locate(finding.start, finding.end):
                self._add_finding(finding, place)
        for unread in scan.unread:
            place = bundle.locate(unread.start, unread.end)[0]
            self.unread.append(replace(unread, start=place.start, end=place.end))
        cleaned = self._without_unread(bundle.text, scan)
        if scan.flagged or cleaned != bundle.text:
            replacements = bundle.replacements(cleaned)
            self.is_separable &= bool(replacements)
            self.replacements = (replacements or {}) | self.replacements

    def add_text(self, path: Path, text: str, scan: ScanResult) -> None:
        self.scans.append(scan)
        for finding in scan.findings:
            in_file = str(finding.place) if isinstance(finding, FileFinding) else None
            self._add_finding(finding, Place(path, text, finding.start, finding.end), in_file)
        # A place in a file holds the names of sheets and members, which are scanned text.
        self.unread += [Unread(u.start, u.end, u.kind, u.is_document) for u in scan.unread]

    def add_file(self, file: File, scan: FileScanResult) -> None:
        self.add_text(file.path, scan.text, scan)
        self.file_texts[file.path] = scan.text
        has_gap = any(self.withholds(unread) for unread in scan.unread)
        if scan.flagged or has_gap:
            texts = [self._without_unread(scan.text, scan), UNREADABLE if has_gap else ""]
            self.replacements[file.path] = file.text_block("\n".join(filter(str.strip, texts)))

    def add_unread(self, file: File) -> None:
        self.unread.append(unread := Unread(0, 0, file.kind))
        if self.withholds(unread):
            self.replacements[file.path] = file.text_block(UNREADABLE)

    def _without_unread(self, text: str, scan: ScanResult) -> str:
        """The redacted text, with a notice for each encoded part that is withheld."""
        cleaned = scan.redacted
        for unread in filter(self.withholds, scan.unread):
            # Cuts have moved the offsets, so the part is found again by its text.
            if encoded := text[unread.start : unread.end]:
                self.is_separable &= encoded in scan.redacted
                cleaned = cleaned.replace(encoded, UNREADABLE)
        return cleaned

    def _add_finding(self, finding: Finding, place: Place, in_file: str | None = None) -> None:
        values = {each.name: getattr(finding, each.name) for each in fields(Finding)}
        values |= {"start": place.start, "end": place.end}
        self.findings.append(PartFinding(**values, path=path_name(place.path), place=in_file))
        self.places.append(place)


def inspect(
    scanner: Scanner, items: Sequence[Item], policy: str | None, withholds: Callable[[Unread], bool]
) -> list[Inspection]:
    """Texts that share a channel and a goal are scanned in one call."""
    inspections = [Inspection(withholds) for _ in items]
    batches: dict[tuple[Channel, str | None], list[tuple[Inspection, Bundle]]] = defaultdict(list)
    for item, inspection in zip(items, inspections, strict=True):
        try:
            batches[item.channel, item.goal] += [(inspection, each) for each in _bundles(item)]
            for file in (part for part in item.parts if isinstance(part, File)):
                if file.data is None:
                    inspection.add_unread(file)
                else:
                    scan = scanner.scan_file(
                        file.data, channel=item.channel, goal=item.goal, policy=policy
                    )
                    inspection.add_file(file, scan)
        except ScoutGuardError as error:
            inspection.error = error
    for (channel, goal), batch in batches.items():
        texts = [bundle.text for _, bundle in batch]
        scans = scanner.scan_many(
            texts, channel=channel, goal=goal, policy=policy, return_errors=True
        )
        for (inspection, bundle), result in zip(batch, scans, strict=True):
            if isinstance(result, ScoutGuardError):
                inspection.error = result
            else:
                inspection.add_bundle(bundle, result)
    return inspections


def _bundles(item: Item) -> list[Bundle]:
    """Bodies are scanned apart from fields, so that a document is read as `Guard.scan` reads it."""
    readable = [
        part
        for part in item.parts
        if not isinstance(part, File)
        and not (isinstance(part.value, str) and (not part.value or part.value in NOTICES))
    ]
    groups = ([part for part in readable if isinstance(part, kind)] for kind in (Text, Field))
    try:
        return [Bundle(parts) for parts in groups if parts]
    except RecursionError:
        error: ScoutGuardError = InputTooLarge("the content is nested too deeply")
    except Exception as cause:  # An object's own `__str__` failed, perhaps quoting its text.
        error = ScanFailed(f"reading the content raised {type(cause).__name__}")
    raise error
