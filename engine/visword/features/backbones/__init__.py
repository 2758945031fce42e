"""Neural networks that extractors run."""
