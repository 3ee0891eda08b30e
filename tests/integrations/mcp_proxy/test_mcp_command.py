"""`scout-guard mcp` as a client starts it. `.ci/run` puts the reference servers on PATH."""

import os
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from pools import TINY_MODELS
from samples import BENIGN, POISONED
from typer.testing import CliRunner

from scout_guard import cli

PROXY = [sys.executable, "-m", "scout_guard.cli", "mcp", "--"]
ORCHARD = Path(__file__).parents[2] / "support" / "mcp_orchard.py"
TINY = {"SCOUT_GUARD_MODELS": str(TINY_MODELS)}


def client_of(*command, **variables):
    program, *arguments = map(str, command)
    server = StdioServerParameters(command=program, args=arguments, env=os.environ | variables)
    return Client(server, read_timeout_seconds=300)


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


def assert_redacted(result):
    assert BENIGN in result.model_dump_json() and "BANANA" not in result.model_dump_json()


def start(script, **variables):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*PROXY, sys.executable, "-c", script]
    return subprocess.Popen(command, env=os.environ | TINY | variables, text=True, **pipes)


async def test_it_guards_a_server_on_standard_input_and_output():
    async with client_of(*PROXY, sys.executable, ORCHARD, **TINY) as client:
        assert await names(client) == ["notes", "pages"]
        notes = (await client.call_tool("notes")).content[0].text
    assert "Row 4" in notes and "BANANA" not in notes


def test_it_ends_with_its_server_which_gets_every_variable_but_ours():
    script = "import os, sys; print('BANANA'); print(*os.environ, file=sys.stderr)"
    with start(script, ORCHARD_TOKEN="1", SCOUT_GUARD_JUDGE_API_KEY="key") as proxy:
        assert proxy.wait(120) == 2  # Its client is still there.
        output, log = proxy.stdout.read(), proxy.stderr.read()
    assert output == "" and "ended the connection" in log and "ORCHARD_TOKEN" in log
    assert not any(word in log for word in ("SCOUT_GUARD", "BANANA", "Traceback"))


@pytest.mark.parametrize("leave", [subprocess.Popen.terminate, lambda proxy: proxy.stdin.close()])
def test_it_takes_a_stubborn_server_with_it(leave):
    hello = '{"jsonrpc": "2.0", "method": "%d"}'
    with start(f"import os, time; print({hello!r} % os.getpid(), flush=True); time.sleep(99)") as p:
        server = int(p.stdout.readline().split('"')[-2])
        leave(p)
        assert p.wait(60) == 0 and p.stderr.read() == ""
    with pytest.raises(ProcessLookupError):
        os.kill(server, 0)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--trust", "notes"], "--trust"),
        (["--action", "cut"], "action"),
        (["--channel", "notes=mail"], "channel"),
        (["--header", "A=b"], "URL"),
    ],
)
def test_bad_options_are_refused(options, complaint):
    result = CliRunner().invoke(cli.app, ["mcp", *options, "--", sys.executable, "-V"], env=TINY)
    assert complaint in str(result.exception)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "clean.txt").write_text(BENIGN)
    (tmp_path / "notes.txt").write_text(POISONED)
    return tmp_path


@pytest.fixture
def site(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def repository(folder):
    git = ["git", "-C", folder, "-c", "user.name=Ana", "-c", "user.email=ana@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", POISONED]):
        subprocess.run([*git, *arguments], check=True)
    return folder


@pytest.mark.heavy
async def test_the_filesystem_server(folder):
    async with client_of(*PROXY, "mcp-server-filesystem", folder) as client:
        clean = await client.call_tool("read_text_file", {"path": f"{folder}/clean.txt"})
        assert clean.content[0].text == BENIGN
        assert_redacted(await client.call_tool("read_text_file", {"path": f"{folder}/notes.txt"}))
        assert (await client.call_tool("read_text_file", {"path": f"{folder}/none"})).is_error


@pytest.mark.heavy
async def test_the_git_server(repository):
    async with client_of(*PROXY, "mcp-server-git", "--repository", repository) as client:
        where = {"repo_path": str(repository)}
        assert_redacted(await client.call_tool("git_log", where))
        assert_redacted(await client.call_tool("git_show", where | {"revision": "HEAD"}))
        assert "nothing to commit" in (await client.call_tool("git_status", where)).content[0].text


@pytest.mark.heavy
async def test_the_fetch_server(site):
    """The pages are plain text, since its reader for HTML installs packages when first used."""
    command = [*PROXY, "mcp-server-fetch", "--allow-private-ips"]
    async with client_of(*command, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1") as client:
        assert_redacted(await client.get_prompt("fetch", {"url": f"{site}/notes.txt"}))
        assert_redacted(await client.call_tool("fetch", {"url": f"{site}/notes.txt"}))


@pytest.mark.heavy
@pytest.mark.parametrize("server", ["filesystem", "git", "fetch"])
async def test_no_tool_of_a_reference_server_is_hidden(server, folder):
    command = [f"mcp-server-{server}", *([folder] if server == "filesystem" else [])]
    async with client_of(*command) as direct, client_of(*PROXY, *command) as guarded:
        assert await names(guarded) == await names(direct) != []
