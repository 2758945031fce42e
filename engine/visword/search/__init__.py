"""Queries on a collection: Solr retrieves candidates, and `ranking` orders them."""
