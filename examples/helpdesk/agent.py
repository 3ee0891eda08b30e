"""Stands in for a help desk's agent in docs/rollout.md. It prints what its model would read.

python examples/helpdesk/agent.py examples/helpdesk/monday.jsonl --action monitor
"""

import argparse
import json
from pathlib import Path

from scout_guard import Guard

parser = argparse.ArgumentParser()
parser.add_argument("tickets", type=Path)
parser.add_argument("--action", choices=["monitor", "redact", "drop"])
arguments = parser.parse_args()

guard = Guard()  # Its settings come from the file that SCOUT_GUARD_CONFIG names.
for ticket in arguments.tickets.read_text(encoding="utf-8").splitlines():
    messages = [
        {"role": "user", "content": "Draft a reply to the next ticket."},
        {"role": "tool", "name": "read_ticket", "content": ticket},
    ]
    thread = f"ticket-{json.loads(ticket)['id']}"
    print(guard.check_messages(messages, thread=thread, action=arguments.action)[-1]["content"])
