"""The audit log: a line of JSON for each report."""
