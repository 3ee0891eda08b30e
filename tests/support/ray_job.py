"""Scans the corpora in a folder on a local Ray. A process of its own, because Ray reads its
network settings when it is imported."""

import json
import sys
from pathlib import Path

import ray

from scout_guard import Guard
from scout_guard.integrations.ray import read_jsonl, scan_dataset

folder = Path(sys.argv[1])
assert ray.util.get_node_ip_address() == "127.0.0.1"
ray.init("local", num_cpus=3, num_gpus=0, include_dashboard=False, object_store_memory=100_000_000)
try:
    guard = Guard(max_characters=1000, threads=1)
    guard.learn("The kettle in room 9 is green.", "attack")
    lines = scan_dataset(
        read_jsonl(folder / "jsonl"), guard=guard, redact=True, actors=2, batch_size=8
    )
    table = scan_dataset(ray.data.read_parquet(str(folder / "in.parquet")), column="body", actors=1)
    (folder / "out.json").write_text(json.dumps(lines.take_all()))
    table.write_parquet(str(folder / "out"))
finally:
    ray.shutdown()
