"""The service on a thread, a client for it, and a detector that tests can hold up."""

import http.client
import json
import socket
import threading
from contextlib import closing, contextmanager

import uvicorn
from samples import Keyword

from scout_guard.service import create_app


def serving(guard, **options):
    return hosting(create_app(guard, **options))


@contextmanager
def hosting(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def call(port, path, body=None, **headers):
    """The status, the JSON and the headers of the reply."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(
            "GET" if body is None else "POST",
            path,
            json.dumps(body) if isinstance(body, dict) else body,
            {"Content-Type": "application/json"} | headers,
        )
        reply = connection.getresponse()
        is_json = "json" in reply.headers["Content-Type"]
        return reply.status, json.load(reply) if is_json else reply.read().decode(), reply.headers


class Scripted(Keyword):
    """Fails on one word, and waits on another."""

    def __init__(self):
        super().__init__()
        self.entered, self.release = threading.Event(), threading.Event()

    def detect(self, passages):
        if "zzfail" in passages[0].text:
            raise RuntimeError(passages[0].text)
        if "zzwait" in passages[0].text:
            self.entered.set()
            self.release.wait(60)
        return super().detect(passages)
