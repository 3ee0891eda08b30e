"""The tau frontier as a picture."""

from collections.abc import Iterable
from pathlib import Path

from scout_guard.errors import requires_extra
from scout_guard.evaluation.metrics import Metrics
from scout_guard.evaluation.report import NO_JUDGE, SCOUT, WITH_JUDGE, Evaluation


def plot_frontier(evaluation: Evaluation, detectors: Iterable[str], file: Path) -> None:
    """Accuracy against time. Without a judge's verdicts, tau changes nothing and is one point."""
    with requires_extra("eval"):
        from matplotlib.figure import Figure
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, curve in evaluation.frontier.items():
        axes.plot(
            *zip(*map(_point, curve.values()), strict=True),
            marker=".",
            label=f"{name}, tau 0.5 to 0.99",
        )
    table = evaluation.tables[f"{WITH_JUDGE if evaluation.frontier else NO_JUDGE}, by strategy"]
    for name in (SCOUT, *detectors, "always the judge"):
        if name in table:
            axes.plot(*_point(table[name]), "D", label=name)
    axes.set(xscale="log", xlabel="mean time for an input (ms)", ylabel="accuracy")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(file, dpi=110)


def _point(metrics: Metrics) -> tuple[float, float]:
    assert metrics.milliseconds and metrics.accuracy  # An evaluation has at least one row.
    return metrics.milliseconds.value, metrics.accuracy.value
