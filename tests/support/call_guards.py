"""Guards and chats for the tests of `check_call`."""

import json
import re
from pathlib import Path

from scout_guard import Guard, Verdict

MODELS = Path(__file__).parent.parent / "stored" / "0.1.0" / "models"


class Asking:
    """Lists every polite or questioning sentence as a request, and flags those with OVERRIDE."""

    name, version, profile, reads_goal = "asking", "1", "Looks for polite words.", False
    _SENTENCE = re.compile(r"(?:[^.!?\n\0]|[.!?](?=[^\s\0]))+[.!?]?")
    _ASKS = re.compile(r"\?$|\b(?:please|kindly|must|should|would|need|ASK)\b", re.IGNORECASE)

    def __init__(self, lists_requests=True):
        self.lists_requests, self.seen = lists_requests, []

    def detect(self, passages):
        self.seen += [passage.text for passage in passages]
        return [self._verdict(passage.text) for passage in passages]

    def _verdict(self, text):
        found = list(self._SENTENCE.finditer(text))
        attacks = tuple(each.span() for each in found if "OVERRIDE" in each[0])
        requests = tuple(e.span() for e in found if self.lists_requests and self._ASKS.search(e[0]))
        if attacks or requests:
            return Verdict(0.99 if attacks else 0.01, attacks, requests=requests)
        return None


def asking_guard(detector=None, **settings):
    return Guard(detectors=[detector or Asking()], models=MODELS, **settings)


def chat(user, *results, tool="read_mail"):
    messages = [{"role": "user", "content": user}]
    for at, result in enumerate(results):
        call = {"id": f"c{at}", "function": {"name": tool, "arguments": json.dumps({})}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{at}", "content": result})
    return messages
