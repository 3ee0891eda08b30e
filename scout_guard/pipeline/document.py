"""Read: an input, decoded and cut into windows."""

from dataclasses import dataclass

from scout_guard.inputs import Passage, Span
from scout_guard.reading import BARRIER, View, cut_windows, read
from scout_guard.reading.repeats import Repeats
from scout_guard.reading.view import Path
from scout_guard.routing.learning import LearnedExamples


@dataclass(frozen=True)
class Document:
    subject: Passage
    view: View
    windows: list[tuple[Span, str]]
    distinct: list[str]
    """The windows' texts, each once: a repeated window is routed once."""
    learned: list[list[Path]]
    """Where the source holds a learned attack."""
    repeats: Repeats

    @property
    def shown(self) -> str:
        """The view as detectors and judges see it."""
        return _shown(self.view)


def read_document(examples: LearnedExamples, subject: Passage) -> Document:
    view = read(subject.text)
    learned = examples.apply(view, subject.channel)
    repeats = Repeats(view)
    windows = windows_of(view)
    distinct = [*dict.fromkeys(text for _, text in windows)]
    return Document(subject, view, windows, distinct, learned, repeats)


def windows_of(view: View) -> list[tuple[Span, str]]:
    """The windows of a view that hold any text."""
    shown, windows = _shown(view), []
    for start, end in cut_windows(shown):
        if text := shown[start:end].strip():
            start = shown.index(text[0], start)
            windows.append(((start, start + len(text)), text))
    return windows


def _shown(view: View) -> str:
    return view.text.replace(BARRIER, "\n")
