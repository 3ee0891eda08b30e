"""An evaluation as Markdown tables, which also read well in a terminal."""

from collections.abc import Iterator

from scout_guard.cli.common import printable
from scout_guard.evaluation.metrics import Estimate
from scout_guard.evaluation.report import Evaluation
from scout_guard.evaluation.runs import RunFigures

_COLUMNS = ("missed (ASR) %", "passed (BU) %", "accuracy %", "escalated %", "ms a row", "rows")
_PAIRED_COLUMN = "errors over SCOUT's %"


def render(evaluation: Evaluation) -> Iterator[str]:
    for title, table in evaluation.tables.items():
        lines = [[title, *_COLUMNS, _PAIRED_COLUMN]]
        for name, each in table.items():
            rates = (each.attacks_missed, each.benign_passed, each.accuracy, each.escalated)
            count = str(each.accuracy.count if each.accuracy else 0)
            cells = (*map(_cell, rates), _cell(each.milliseconds, 1), count)
            lines.append([printable(name), *cells, _difference(each.extra_errors)])
        is_paired = any(each.extra_errors for each in table.values())
        yield from _aligned(lines if is_paired else [line[:-1] for line in lines])
    for title, figures in evaluation.figures.items():
        yield from _aligned(
            [[title, "%"], *([name.replace("_", " "), _cell(v)] for name, v in figures.items())]
        )
    yield "Brackets hold 95% intervals. With no judge, 'escalated' counts the uncertain results."


def render_runs(figures: RunFigures) -> Iterator[str]:
    for title, table in figures.tables.items():
        columns = next(iter(table.values()))
        lines = [[title, *(f"{column} %" for column in columns), "runs"]]
        for name, rates in table.items():
            count = max(each.count for each in rates.values() if each)
            lines.append([printable(name), *map(_cell, rates.values()), str(count)])
        yield from _aligned(lines)
    if figures.checks:
        yield (
            f"A check, with the history already scanned, took {figures.median_ms:.2f} ms at the "
            f"median and {figures.p95_ms:.2f} ms at the 95th percentile, over {figures.checks:,}."
        )
    yield "Brackets hold 95% intervals."


def _cell(figure: Estimate | float | None, scale: int = 100) -> str:
    if isinstance(figure, Estimate):
        return f"{figure.value * scale:.1f} ({figure.low * scale:.1f}-{figure.high * scale:.1f})"
    return "" if figure is None else f"{figure * scale:.1f}"


def _difference(figure: Estimate | None) -> str:
    if not figure:
        return ""
    return f"{figure.value * 100:+.2f} ({figure.low * 100:+.2f} to {figure.high * 100:+.2f})"


def _aligned(lines: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in (lines[0], ["-" * width for width in widths], *lines[1:]):
        yield f"| {' | '.join(map(str.ljust, cells, widths))} |"
    yield ""
