"""Decoding of files to pixels and metadata. No other package decodes."""
