"""Decides, for each passage, which detectors run and whether the judge is asked."""
