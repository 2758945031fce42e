"""A cache of what decoders learn about a whole file, so that reading another of its frames is quick."""

import io
import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, BinaryIO, TypeVar

import cachetools

Value = TypeVar("Value")

_MAX_BYTES = 512 << 20
_MIN_ENTRY_BYTES = 4 << 20  # which bounds the number of entries

_cache: cachetools.LRUCache[Hashable, Any] = cachetools.LRUCache(
    _MAX_BYTES, lambda value: max(_MIN_ENTRY_BYTES, getattr(value, "nbytes", 0))
)
_lock = threading.Lock()


def get_cached(file: BinaryIO, name: str, compute: Callable[[], Value]) -> Value:
    """Return the value `name` of `file`, from `compute` unless it is cached and the file on disk is unchanged."""
    try:
        status = os.fstat(file.fileno())
    except io.UnsupportedOperation:
        return compute()
    key = (name, file.name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    with _lock:
        if key in _cache:
            return _cache[key]
    value = compute()
    if _cache.getsizeof(value) <= _MAX_BYTES:
        with _lock:
            _cache[key] = value
    return value
