"""The detectors, one a file. The judge is one of them."""
