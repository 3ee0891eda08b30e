"""`scout-guard train`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from scout_guard.cli import common
from scout_guard.detectors.cards import Kind
from scout_guard.errors import ConfigurationError, requires_extra


def train(
    data: common.DataArgument,
    out: Annotated[Path, typer.Option(help="The folder to write the models to.")],
    work: Annotated[
        Path | None, typer.Option(help="For the default pool's checkpoints. Default: OUT.work")
    ] = None,
    scale: Annotated[float, typer.Option(min=0, help="Multiplies the length of training.")] = 1.0,
    rounds: Annotated[
        int | None, typer.Option(min=1, help="For the default pool. More resume a finished run.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option(help="Go on from the models in this folder, or from 'shipped'.")
    ] = None,
    detector: Annotated[
        Kind | None, typer.Option(help="Train this optional detector, not the default pool.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="The detector's model: a Hugging Face name or a folder.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="For the backbone. Default: CUDA if there is one, else CPU.")
    ] = None,
) -> None:
    """Train the default pool, which resumes when run again, or one optional detector."""
    from scout_guard.detectors.shipped import DATA, Models
    from scout_guard.evaluation.datasets import load_rows
    from scout_guard.training.roles import assign_roles, load_rules

    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.ERROR)
    logging.getLogger("scout_guard").setLevel(logging.INFO)
    if detector is None:
        if backbone or device:
            raise ConfigurationError("--backbone and --device need --detector")
        rows = assign_roles(load_rows(data), load_rules(data))
        with requires_extra("train"):
            from scout_guard.training.pipeline import build_models
        work = work or out.resolve().with_name(f"{out.resolve().name}.work")
        folder = start_from and (DATA if start_from == "shipped" else Path(start_from))
        build_models(rows, out, work, scale, rounds, Models(folder) if folder else None)
        print(f"Wrote {out}. Use it with Guard(models=...) or SCOUT_GUARD_MODELS.")
    else:
        if not backbone or work or rounds or start_from:
            raise ConfigurationError(
                "--detector needs --backbone, and no --work, --rounds or --start-from"
            )
        rows = assign_roles(load_rows(data), load_rules(data))
        with requires_extra("models"):
            from scout_guard.training.optional import build_detector
        build_detector(rows, detector, backbone, out, scale, device)
        print(f"Wrote {out}. Add it to the pool with Guard(detectors=[...]) or --detector.")
