"""Reads an audit log, groups alike findings, counts them, and marks a group."""
