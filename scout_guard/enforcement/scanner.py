"""What enforcement needs of a guard. `Guard` imports this package, so it cannot be named here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from scout_guard.calls.result import CallResult
from scout_guard.enforcement.audit.log import AuditLog
from scout_guard.errors import ScoutGuardError
from scout_guard.inputs import Channel
from scout_guard.pipeline.files import FileScanResult
from scout_guard.results import ScanResult


class Scanner(Protocol):
    @property
    def revision(self) -> str: ...

    @property
    def audit(self) -> AuditLog | None: ...

    def scan_many(
        self,
        texts: Iterable[str],
        *,
        channel: Channel = ...,
        goal: str | None = ...,
        policy: str | None = ...,
        return_errors: bool,
    ) -> Sequence[ScanResult | ScoutGuardError]: ...

    def scan_file(
        self,
        file: bytes,
        *,
        channel: Channel = ...,
        goal: str | None = ...,
        policy: str | None = ...,
    ) -> FileScanResult: ...

    def check_call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        messages: Sequence[object],
        *,
        tools: Iterable[object] | None = ...,
    ) -> CallResult: ...
