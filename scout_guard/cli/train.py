"""`scout-guard train`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from scout_guard.cli import common
from scout_guard.errors import requires_extra


def train(
    data: common.DataArgument,
    out: Annotated[Path, typer.Option(help="The folder to write the models to.")],
    work: Annotated[Path | None, typer.Option(help="For checkpoints. Default: OUT.work")] = None,
    scale: Annotated[float, typer.Option(min=0, help="Multiplies the length of training.")] = 1.0,
) -> None:
    """Train the default pool. Run it again to resume."""
    from scout_guard.datasets import load_rows

    rows = load_rows(data)
    with requires_extra("train"):
        from scout_guard.training.pipeline import build_models
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.ERROR)
    logging.getLogger("scout_guard").setLevel(logging.INFO)
    build_models(rows, out, work or out.resolve().with_name(f"{out.resolve().name}.work"), scale)
    print(f"Wrote {out}. Use it with Guard(models=...) or SCOUT_GUARD_MODELS.")
