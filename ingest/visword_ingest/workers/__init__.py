"""Feature extraction in worker processes."""
