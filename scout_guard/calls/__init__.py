"""Checks a tool call: where its arguments came from, and who asked for it."""
