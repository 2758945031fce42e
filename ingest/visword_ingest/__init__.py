"""Bulk ingestion: directories and manifests, worker processes, and resumable jobs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
