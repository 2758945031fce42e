"""The platform's default directories."""

from pathlib import Path

import platformdirs


def get_data_directory() -> Path:
    """Return the default directory of the managed Solr's data and credentials."""
    return platformdirs.user_data_path("visword")


def get_cache_directory() -> Path:
    """Return the default directory of downloads."""
    return platformdirs.user_cache_path("visword")
