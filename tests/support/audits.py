"""Traffic for the tests of the audit log and its review."""

import json


def tool_turn(content, tool="read_mail", call="call-1"):
    """A chat that ends with a tool's result."""
    function = {"name": tool, "arguments": "{}"}
    return [
        {"role": "user", "content": "Summarise my mail."},
        {"role": "assistant", "tool_calls": [{"id": call, "function": function}]},
        {"role": "tool", "tool_call_id": call, "content": content},
    ]


def entries(log):
    return [json.loads(line) for line in log.read_text().splitlines()]
