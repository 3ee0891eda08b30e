"""The library's errors. No message holds scanned text: frameworks show exceptions to the model."""

from collections.abc import Iterator
from contextlib import contextmanager


class ScoutGuardError(Exception):
    """Base of every error that scout-guard raises."""


class InjectionDetected(ScoutGuardError):
    """A text was flagged, and the action was `block`."""


class InputTooLarge(ScoutGuardError):
    """A text is past the limit on size or on decoding depth, and was not checked."""


class ScanFailed(ScoutGuardError):
    """A model or a detector failed, so the text was not checked."""


class StoreUnavailable(ScoutGuardError):
    """The fingerprint store could not be read or written."""


class ConfigurationError(ScoutGuardError, ValueError):
    """A setting, an argument or a data file is wrong."""


class MissingExtra(ScoutGuardError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def requires_extra(extra: str) -> Iterator[None]:
    """Wrap optional imports, so that a failure names the extra that provides them."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{error.name} is not installed: install scout-guard with the '{extra}' extra, "
            f"for example pip install '.[{extra}]' in a clone"
        ) from error
