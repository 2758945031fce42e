"""Metrics and protocols for retrieval and annotation."""
