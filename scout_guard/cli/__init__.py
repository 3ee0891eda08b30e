"""The `scout-guard` command: one file a subcommand, with no logic of its own."""

import gc
import io
import sys

import typer

from scout_guard.cli import (
    calibrate,
    evaluate,
    fingerprint,
    learn,
    mcp,
    predictor,
    review,
    scan,
    serve,
    train,
)
from scout_guard.cli.common import complain
from scout_guard.errors import ScoutGuardError
from scout_guard.exporting import export_from_environment

app = typer.Typer(
    help="Find prompt injection before it reaches an LLM.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They would print local variables, scanned text among them.
)
app.command("scan")(scan.scan)
app.command("eval")(evaluate.evaluate)
app.command("calibrate")(calibrate.calibrate)
app.command("fingerprint")(fingerprint.fingerprint)
app.command("review")(review.review)
app.command("learn")(learn.learn)
app.command("train")(train.train)
app.command("serve")(serve.serve)
app.command("mcp")(mcp.mcp)
app.add_typer(predictor.app, name="predictor")


def main() -> None:
    gc.freeze()  # Spares each collection, and the exit, a walk over all that was imported.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with export_from_environment():
            app()
    except (ScoutGuardError, OSError) as error:
        complain(str(error))
        sys.exit(2)
