"""What happens to flagged content, for every adapter."""
