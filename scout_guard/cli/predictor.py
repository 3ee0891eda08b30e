"""`scout-guard predictor serve` and `scout-guard predictor train`."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from scout_guard.cli import common
from scout_guard.errors import ConfigurationError
from scout_guard.guard import Guard
from scout_guard.predictor_server.recipe import Recipe
from scout_guard.runtime.endpoint import Endpoint
from scout_guard.settings import Settings

app = typer.Typer(help="Serve or train the LLM predictor.", no_args_is_help=True)

_LOOPBACK = "127.0.0.1"
_TEACHER_SECONDS = 120
_TEACHER_CONCURRENCY = 16


@app.command()
def serve(
    vllm_options: Annotated[
        list[str] | None, typer.Argument(help="After --, more options for vllm serve.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(help="The model. Default: the one that the adapter names.")
    ] = None,
    adapter: Annotated[
        str | None,
        typer.Option(help="A LoRA folder or id. Default without --base: the published one."),
    ] = None,
    host: str = _LOOPBACK,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    timeout: Annotated[
        float, typer.Option(min=0, help="Seconds to wait for health, downloads included.")
    ] = 1800,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the command, and start nothing.")
    ] = False,
    config: common.ConfigOption = None,
) -> None:
    """Serve the predictor with vLLM. Needs a GPU."""
    from scout_guard.predictor_server import launcher

    launch = launcher.Launch(base, adapter, host, port, vllm_options or ())
    if host != _LOOPBACK:
        common.complain("vLLM has routes that its API key does not guard: keep this port private")
    if dry_run:
        print(launch.shell_command())
        return
    key = Settings.load(config).predictor_api_key
    launcher.serve(
        launch,
        key.get_secret_value() if key else None,
        timeout,
        ready=lambda: print(f"Ready. Use it with --predictor {launch.url}", flush=True),
    )


@app.command()
def train(
    data: common.DataArgument,
    out: Annotated[Path, typer.Option(help="A new folder for the adapters and the outcomes.")],
    base: Annotated[str, typer.Option(help="An instruct model's id or folder.")] = Recipe.base,
    rank: Annotated[int, typer.Option(min=1, max=512, help="Of the adapter.")] = Recipe.rank,
    batch_size: Annotated[int, typer.Option(min=1, help="Outcomes a step.")] = Recipe.batch_size,
    epochs: Annotated[float, typer.Option(min=0.001, help="Of SFT.")] = Recipe.epochs,
    learning_rate: Annotated[float, typer.Option(min=0, help="Of SFT.")] = Recipe.learning_rate,
    grpo_steps: Annotated[int, typer.Option(min=0, help="0 stops after SFT.")] = Recipe.grpo_steps,
    grpo_learning_rate: Annotated[float, typer.Option(min=0)] = Recipe.grpo_learning_rate,
    generations: Annotated[
        int, typer.Option(min=2, help="Answers that GRPO compares for one outcome.")
    ] = Recipe.generations,
    seed: Annotated[int, typer.Option(min=0)] = Recipe.seed,
    teacher: Annotated[
        str | None,
        typer.Option(help="A model to write the rationales; key: SCOUT_GUARD_TEACHER_API_KEY."),
    ] = None,
    teacher_url: Annotated[str | None, typer.Option(help="Its base URL. Default: OpenAI.")] = None,
    detectors: common.DetectorsOption = None,
    store: common.StoreOption = None,
    config: common.ConfigOption = None,
) -> None:
    """Train a predictor on the pool's outcomes. A judge that is set is asked about every window."""
    from scout_guard.evaluation.datasets import load_rows

    if teacher_url and not teacher:
        raise ConfigurationError("--teacher-url needs --teacher, the name of the model")
    endpoint = None
    if teacher:
        key = os.environ.get("SCOUT_GUARD_TEACHER_API_KEY")
        endpoint = Endpoint(teacher, teacher_url, key, _TEACHER_SECONDS, _TEACHER_CONCURRENCY)
    rows = load_rows(data, labelled=True)
    guard = Guard(detectors=detectors, store=store, predictor="", config=config)
    recipe = Recipe(
        base=base,
        rank=rank,
        batch_size=batch_size,
        epochs=epochs,
        learning_rate=learning_rate,
        grpo_steps=grpo_steps,
        grpo_learning_rate=grpo_learning_rate,
        generations=generations,
        seed=seed,
    )
    from scout_guard.predictor_server.pipeline import train_predictor

    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.ERROR)
    logging.getLogger("scout_guard").setLevel(logging.INFO)
    adapter = train_predictor(guard, rows, out, recipe, endpoint)
    print(f"Wrote {adapter}. Serve it with: scout-guard predictor serve --adapter {adapter}")
