"""Prints the recorded runs that the rules of `check_call` were not developed on.

    python benchmarks/unseen_runs.py TRACES > unseen.jsonl && scout-guard eval unseen.jsonl

They are AgentDojo's travel and workspace runs of every fourth user task, and every second run of
the other sets.
"""

import json
import sys
from pathlib import Path

from scout_guard.evaluation.datasets import json_records

for _, line, run in json_records(map(Path, sys.argv[1:])):
    if run["source"] == "agentdojo":
        task = int(run["task"].rpartition("_")[2])
        is_unseen = run["suite"] in ("travel", "workspace") and task % 4 == 3
    else:
        is_unseen = line % 2 == 0
    if is_unseen:
        print(json.dumps(run))
