"""Scoring and ordering of candidates. It works on arrays, without Solr."""
