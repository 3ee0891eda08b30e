"""Options and output that several subcommands share."""

import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar

import typer

T = TypeVar("T")


class ChannelName(StrEnum):
    data = "data"
    message = "message"
    tool_definition = "tool_definition"
    instructions = "instructions"
    user = "user"


ChannelOption = Annotated[
    ChannelName, typer.Option(help="Where the text came from. data fits any third-party content.")
]
ConfigOption = Annotated[
    Path | None, typer.Option(help="A TOML file of settings, such as calibrate writes.")
]
StoreOption = Annotated[
    str | None, typer.Option(help="A fingerprint store: a folder or a Chroma server's URL.")
]
PredictorOption = Annotated[str | None, typer.Option(help="The base URL of an LLM predictor.")]
DetectorsOption = Annotated[
    list[str] | None,
    typer.Option("--detector", help="A member of the pool; repeat it. Replaces the default pool."),
]
TauOption = Annotated[float | None, typer.Option(help="Ask the judge below this agreement.")]
DataArgument = Annotated[list[Path], typer.Argument(help="JSONL or CSV files, or folders of them.")]


def printable(text: str) -> str:
    """Escapes whatever could move the cursor, recolour the terminal or hide."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def complain(message: str) -> None:
    print(f"scout-guard: {printable(message)}", file=sys.stderr)


def with_progress(items: Sequence[T], description: str = "Working") -> Iterable[T]:
    """Shows a bar on a terminal's standard error, and nothing elsewhere."""
    if len(items) < 2 or not sys.stderr.isatty():
        return items
    return _tracked(items, description)


def _tracked(items: Sequence[T], description: str) -> Iterable[T]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as progress:
        yield from progress.track(items, description=description)
