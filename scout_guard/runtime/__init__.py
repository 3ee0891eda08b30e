"""Threads, number formats and the client for model servers."""
