"""The only package that sends requests to Solr or knows its syntax and field names, and the managed server."""
