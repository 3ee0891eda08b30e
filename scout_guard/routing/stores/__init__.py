"""Where anchors, their vectors and the fingerprints are kept."""
