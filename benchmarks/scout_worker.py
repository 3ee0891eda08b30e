"""Runs in any release's environment: a JSON list of texts a line in, seconds and verdicts out."""

import json
import sys
import time

from scout_guard import Guard

guard = Guard(cache_size=0)
for line in sys.stdin:
    texts = json.loads(line)
    started = time.perf_counter()
    results = guard.scan_many(texts)
    seconds = time.perf_counter() - started
    print(json.dumps([seconds, [result.flagged for result in results]]), flush=True)
