"""vLLM needs a GPU, so a small program of that name stands in for it here."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys

import pytest
from command import scout_guard
from servers import free_port

from scout_guard import ConfigurationError
from scout_guard.predictor_server.launcher import Launch

VLLM = """
import http.server, json, os, subprocess, sys

with open(os.environ["SEEN"], "w") as seen:
    json.dump({"arguments": sys.argv[1:], "environment": dict(os.environ)}, seen)
if "--crash" in sys.argv:
    sys.exit(3)
# It holds the launcher's output open, so a test that reads to the end proves it gone.
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
statuses = iter(() if "--never-ready" in sys.argv else (503, 503, 200))

class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(next(statuses, 503))
        self.end_headers()

http.server.HTTPServer(("127.0.0.1", int(sys.argv[-1])), Health).serve_forever()
"""


@pytest.fixture
def machine(tmp_path):
    """The environment of a machine that has a GPU and vLLM."""
    for name, source in {"vllm": VLLM, "nvidia-smi": "print('GPU 0')"}.items():
        (tmp_path / name).write_text(f"#!{sys.executable}\n{source}")
        (tmp_path / name).chmod(0o755)
    return os.environ | {"PATH": str(tmp_path), "SEEN": str(tmp_path / "seen.json")}


def serve(*arguments, **options):
    return scout_guard("predictor", "serve", *arguments, timeout=120, **options)


def test_a_dry_run_prints_the_published_pair_on_loopback(tmp_path):
    status, output, errors = serve("--dry-run", env=os.environ | {"PATH": str(tmp_path)})
    variables, _, command = output.partition("vllm serve ")
    assert (status, errors) == (0, "")
    assert "VLLM_NO_USAGE_STATS=1" in variables.split()
    assert command == (
        "sullivanUCSD/SCOUT-SFT-only --served-model-name base --enable-lora "
        "--lora-modules scout=sullivanUCSD/SCOUT --max-lora-rank 128 --max-model-len 4096 "
        "--host 127.0.0.1 --port 8000\n"
    )


@pytest.mark.parametrize(("rank", "limit"), [(4, 8), (16, 16), (48, 64)])
def test_an_adapter_folder_names_its_base_and_rank(tmp_path, rank, limit):
    (folder := tmp_path / "my adapter").mkdir()
    config = {"base_model_name_or_path": "acme/small", "r": rank}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    words = shlex.split(Launch(adapter=str(folder)).shell_command())
    assert words[words.index("serve") + 1] == "acme/small"
    assert f"scout={folder}" in words
    assert words[words.index("--max-lora-rank") + 1] == str(limit)


def test_another_base_is_served_without_the_published_adapter():
    arguments = Launch(base="acme/merged").arguments()
    assert arguments[:4] == ["serve", "acme/merged", "--served-model-name", "scout"]
    assert "--enable-lora" not in arguments


def test_a_folder_without_an_adapter_is_an_error(tmp_path):
    for folder in (tmp_path, tmp_path / "missing"):
        with pytest.raises(ConfigurationError, match="not a folder with"):
            Launch(adapter=str(folder)).arguments()


def test_another_host_gets_a_warning():
    assert "keep this port private" in serve("--dry-run", "--host", "gpu.example.com")[2]


def test_with_no_gpu_it_names_the_alternatives(tmp_path):
    status, output, errors = serve(env=os.environ | {"PATH": str(tmp_path)})
    assert (status, output) == (2, "")
    assert all(word in errors for word in ("GPU", "embedded", "llama.cpp", "--predictor"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_waits_for_health_and_stops_with_its_workers(machine, tmp_path, stop):
    port = free_port()
    with subprocess.Popen(
        [sys.executable, "-m", "scout_guard.cli", "predictor", "serve", "--port", str(port)],
        env=machine | {"SCOUT_GUARD_PREDICTOR_API_KEY": "sk-test"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as launcher:
        announced = launcher.stdout.readline()
        launcher.send_signal(stop)
        _, log = launcher.communicate(timeout=120)
    assert f"--predictor http://127.0.0.1:{port}/v1" in announced
    assert (launcher.returncode, log.count("GET /health")) == (0, 3)
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert seen["arguments"] == Launch(port=port).arguments()
    assert seen["environment"]["VLLM_API_KEY"] == "sk-test"
    assert seen["environment"]["VLLM_NO_USAGE_STATS"] == "1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--", "--crash"], "exited with status 3"),
        (["--timeout", 1, "--", "--never-ready"], "not healthy after 1 s"),
    ],
)
def test_a_failed_start_is_an_error(machine, options, message):
    status, output, errors = serve("--port", free_port(), *options, env=machine)
    assert (status, output) == (2, "")
    assert message in errors


def test_a_port_in_use_is_an_error(machine):
    with socket.create_server(("127.0.0.1", 0)) as other:
        status, _, errors = serve("--port", other.getsockname()[1], env=machine)
    assert status == 2
    assert "cannot listen" in errors
