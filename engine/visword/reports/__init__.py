"""Results as files and tables: images, CSV, HTML and TREC."""
