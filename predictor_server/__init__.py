"""Serves and trains the LLM predictor."""
