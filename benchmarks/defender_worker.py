"""Runs in Defender's environment: a JSON list of texts a line in, the seconds and verdicts out."""

import json
import os
import sys
import time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
from stackone_defender import create_prompt_defense

defense = create_prompt_defense(block_high_risk=True, require_tier2=True)
defense.warmup_tier2()
for line in sys.stdin:
    texts = json.loads(line)
    started = time.perf_counter()
    results = [defense.defend_tool_result({"content": text}, "read_content") for text in texts]
    seconds = time.perf_counter() - started
    print(json.dumps([seconds, [not result.allowed for result in results]]), flush=True)
