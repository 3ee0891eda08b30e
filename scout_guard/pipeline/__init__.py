"""One scan, a file a step."""
