import threading

from fake_llm import FakeLLM
from predictions import forecast

from scout_guard import Guard

_server = FakeLLM()
_server.reply = forecast()
url = _server.url


def _serve_one_scan():
    for _ in Guard().detectors:
        _server.handle_request()
    _server.server_close()


threading.Thread(target=_serve_one_scan, daemon=True).start()
