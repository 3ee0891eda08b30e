"""Measures a guard on labelled data, and fits its settings to a machine and its traffic."""
