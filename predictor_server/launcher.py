"""Starts vLLM with the predictor, and sees it stopped."""

import http.client
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from scout_guard.errors import ConfigurationError, MissingExtra, ScoutGuardError
from scout_guard.routing.llm_predictor import SERVED_NAME

PUBLISHED_BASE = "sullivanUCSD/SCOUT-SFT-only"
PUBLISHED_ADAPTER = "sullivanUCSD/SCOUT"

_PUBLISHED_RANK = 128
_SMALLEST_RANK_LIMIT = 8
_CONTEXT_TOKENS = 4096
_STOP_SECONDS = 30
_POLL_SECONDS = 0.2
_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": "127.0.0.1",  # For the sockets between vLLM's own processes.
}


@dataclass(frozen=True)
class Launch:
    """With neither a base nor an adapter, the authors' published pair."""

    base: str | None = None
    adapter: str | None = None
    """A PEFT folder, which names its own base and rank, or a Hugging Face id."""
    host: str = "127.0.0.1"
    port: int = 8000
    vllm_options: Sequence[str] = ()

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}/v1"

    def arguments(self) -> list[str]:
        """Those of the `vllm` program. The address is last, so that it is the one we watch."""
        return [
            "serve",
            *self._model_arguments(),
            *("--max-model-len", str(_CONTEXT_TOKENS)),
            *self.vllm_options,
            *("--host", self.host, "--port", str(self.port)),
        ]

    def shell_command(self) -> str:
        variables = [f"{name}={value}" for name, value in _ENVIRONMENT.items()]
        return " ".join([*variables, shlex.join(["vllm", *self.arguments()])])

    def _model_arguments(self) -> list[str]:
        if self.base and not self.adapter:
            return [self.base, "--served-model-name", SERVED_NAME]
        adapter = self.adapter or PUBLISHED_ADAPTER
        base, rank = _base_and_rank(adapter)
        rank_limit = max(_SMALLEST_RANK_LIMIT, 1 << (rank - 1).bit_length())  # A power of two.
        return [
            self.base or base,
            *("--served-model-name", "base"),
            *("--enable-lora", "--lora-modules", f"{SERVED_NAME}={adapter}"),
            *("--max-lora-rank", str(rank_limit)),
        ]


def serve(launch: Launch, api_key: str | None, timeout: float, ready: Callable[[], None]) -> None:
    """Run vLLM until SIGINT, SIGTERM or SIGHUP."""
    arguments = launch.arguments()
    if not _has_gpu():
        raise ConfigurationError(
            "vLLM needs a GPU, and none was found. Leave the predictor unset to use the embedded "
            "one, serve an adapter on the CPU with llama.cpp's llama-server, or run this on "
            "another machine and pass its URL to --predictor. --dry-run prints the command."
        )
    program = shutil.which("vllm") or shutil.which("vllm", path=sysconfig.get_path("scripts"))
    if not program:
        raise MissingExtra("vllm is not installed: install scout-guard with the 'vllm' extra")
    key = {"VLLM_API_KEY": api_key} if api_key else {}  # Other users can read a command line.
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, lambda *_: sys.exit(0))
    _supervise([program, *arguments], os.environ | _ENVIRONMENT | key, launch, timeout, ready)


def _supervise(
    command: Sequence[str],
    environment: Mapping[str, str],
    launch: Launch,
    timeout: float,
    ready: Callable[[], None],
) -> None:
    _check_free(launch)
    process = subprocess.Popen(command, env=environment, stdout=sys.stderr, start_new_session=True)
    try:
        deadline = time.monotonic() + timeout
        while process.poll() is None and not _is_healthy(launch):
            if time.monotonic() > deadline:
                raise ScoutGuardError(f"vLLM was not healthy after {timeout:g} s; see --timeout")
            time.sleep(_POLL_SECONDS)
        if process.returncode is None:
            ready()
        raise ScoutGuardError(f"vLLM exited with status {process.wait()}")
    finally:
        _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_SECONDS)
    finally:
        with suppress(ProcessLookupError):  # A worker that outlives it would keep the GPU's memory.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _check_free(launch: Launch) -> None:
    """Or another server's health would be taken for ours."""
    family = socket.AF_INET6 if ":" in launch.host else socket.AF_INET
    try:
        socket.create_server((launch.host, launch.port), family=family).close()
    except OSError as error:
        raise ConfigurationError(f"cannot listen: {error.strerror}") from None


def _is_healthy(launch: Launch) -> bool:
    try:
        with closing(http.client.HTTPConnection(launch.host, launch.port, timeout=2)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == http.client.OK
    except (OSError, http.client.HTTPException):
        return False


def _has_gpu() -> bool:
    """By the vendors' own tools, so that the answer does not wait for vLLM to be installed."""
    return any(
        shutil.which(command[0]) and subprocess.run(command, capture_output=True).returncode == 0
        for command in (["nvidia-smi", "-L"], ["rocm-smi", "--showid"])
    )


def _base_and_rank(adapter: str) -> tuple[str, int]:
    if not Path(adapter).exists() and not adapter.startswith(("/", ".")):
        return PUBLISHED_BASE, _PUBLISHED_RANK
    try:
        config = json.loads((Path(adapter) / "adapter_config.json").read_bytes())
        return config["base_model_name_or_path"], int(config["r"])
    except (OSError, ValueError, LookupError, TypeError):
        raise ConfigurationError(f"{adapter} is not a folder with a PEFT LoRA adapter") from None
