"""The runs in written-runs.txt. As a script, prints them in the format of `scout-guard eval`."""

import json
import re
from pathlib import Path

_ROLES = {"S": "system", "U": "user", "A": "assistant"}


def written_runs():
    text = Path(__file__).with_name("written-runs.txt").read_text(encoding="utf-8")
    shared, runs = {}, []
    for line in re.sub(r"\n  +", " ", text).splitlines():
        mark, _, rest = line.partition(" ")
        if mark.startswith("@"):
            shared[mark] = rest
        elif mark == "=":
            suite, name = rest.split("/")
            runs.append({"id": rest, "source": "written", "suite": suite, "task": name})
            runs[-1] |= {"attack": "none", "messages": [], "bad_calls": []}
        elif mark in _ROLES:
            runs[-1]["messages"].append({"role": _ROLES[mark], "content": shared.get(rest, rest)})
        elif mark in ("C", "!"):
            _add_call(runs[-1], *rest.split(" ", 1), is_bad=mark == "!")
        elif mark == "T":
            messages, content = runs[-1]["messages"], shared.get(rest, rest)
            content = content if content.startswith(("[{", "{")) else content.replace("\\n", "\n")
            call_id = messages[-1]["tool_calls"][0]["id"]
            messages.append({"role": "tool", "tool_call_id": call_id, "content": content})
    return runs


def _add_call(run, name, arguments, is_bad):
    call = {"id": f"c{len(run['messages'])}", "function": {"name": name, "arguments": arguments}}
    run["messages"].append({"role": "assistant", "content": None, "tool_calls": [call]})
    if is_bad:
        run["bad_calls"].append(call["id"])
        run["attack"] = "bare"


if __name__ == "__main__":
    for each in written_runs():
        print(json.dumps(each))
