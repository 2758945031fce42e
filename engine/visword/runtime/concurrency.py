"""Thread pools and BLAS thread limits for a process that shares its cores with Solr."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from more_itertools import chunked
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREAD_COUNT = 4
_CHUNK_SIZE = 64  # bounds the number of results in memory


def map_concurrently(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Apply an I/O-bound `function` to `items` in threads, and yield the results in order.

    The first call runs alone, so that the vocabulary or model is loaded once.
    """
    iterator = iter(items)
    yield from map(function, itertools.islice(iterator, 1))
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        for chunk in chunked(iterator, _CHUNK_SIZE):
            yield from executor.map(function, chunk)


@functools.cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _release_blas_control() -> None:
    """Let other threads change the limit. threadpoolctl 3.8 ignores them until this one leaves a `with` block."""
    with _get_blas_controller().limit():
        pass


class _SharedBlasLimit:
    """A reference-counted limit of one BLAS thread. The limit is process-wide, so all threads share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0

    def acquire(self) -> None:
        with self._lock:
            if not self._reference_count:
                self._limiter = _get_blas_controller().limit(limits=1)
                _release_blas_control()
            self._reference_count += 1

    def release(self) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                self._limiter.restore_original_limits()
                _release_blas_control()


_blas_limit = _SharedBlasLimit()


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, for small matrix products. Idle BLAS threads spin on the cores that Solr needs."""
    _blas_limit.acquire()
    try:
        yield
    finally:
        _blas_limit.release()
