"""Scans a corpus with Ray Data. Needs the `ray` extra."""

from scout_guard.errors import requires_extra

with requires_extra("ray"):
    from scout_guard.integrations.ray.jsonl import read_jsonl
    from scout_guard.integrations.ray.stage import scan_dataset

__all__ = ["read_jsonl", "scan_dataset"]
