"""The first step of a scan: an input, decoded and cut into windows."""

from scout_guard.inputs import Span
from scout_guard.reading import BARRIER, View, cut_windows


def windows_of(view: View) -> list[tuple[Span, str]]:
    """The windows of a view that hold any text."""
    shown = view.text.replace(BARRIER, "\n")
    windows = []
    for start, end in cut_windows(shown):
        if text := shown[start:end].strip():
            start = shown.index(text[0], start)
            windows.append(((start, start + len(text)), text))
    return windows
