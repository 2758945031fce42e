"""Manifests: tables of labels, groups and fields by file path."""
