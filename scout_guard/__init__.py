"""Stops prompt injection before it reaches an agent's LLM."""

from scout_guard.calls.result import CallResult, CallSource
from scout_guard.detectors.base import Detector, Verdict
from scout_guard.detectors.judge import Judge
from scout_guard.enforcement.definitions import ToolScanResult
from scout_guard.enforcement.reports import Action, Origin, Report
from scout_guard.errors import (
    ConfigurationError,
    InjectionDetected,
    InputTooLarge,
    MissingExtra,
    ScanFailed,
    ScoutGuardError,
    StoreUnavailable,
)
from scout_guard.guard import Guard
from scout_guard.inputs import Channel, Passage
from scout_guard.pipeline.files import FileFinding, FileScanResult
from scout_guard.reading import Unread
from scout_guard.results import Finding, Request, Route, ScanResult
from scout_guard.settings import Settings

__all__ = [
    "Action",
    "CallResult",
    "CallSource",
    "Channel",
    "ConfigurationError",
    "Detector",
    "FileFinding",
    "FileScanResult",
    "Finding",
    "Guard",
    "InjectionDetected",
    "InputTooLarge",
    "Judge",
    "MissingExtra",
    "Origin",
    "Passage",
    "Report",
    "Request",
    "Route",
    "ScanFailed",
    "ScanResult",
    "ScoutGuardError",
    "Settings",
    "StoreUnavailable",
    "ToolScanResult",
    "Unread",
    "Verdict",
]
