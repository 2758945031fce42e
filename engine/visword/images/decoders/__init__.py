"""One decoder per family of file formats."""
