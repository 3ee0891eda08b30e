"""Anchors, and how each detector did on them."""
