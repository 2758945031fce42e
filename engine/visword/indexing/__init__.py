"""Writes to a collection: file identity, edits and their history, erasure, rebuilds, backups and migration."""
