import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np  # noqa: F401 (loads BLAS)
import pytest

from visword.runtime.concurrency import _get_blas_controller, _release_blas_control, limit_blas_threads


def get_blas_thread_counts():
    """Some OpenCV wheels bundle an OpenBLAS that is built without threads."""
    libraries = _get_blas_controller().info()
    return {library["num_threads"] for library in libraries if library.get("threading_layer") != "disabled"}


@pytest.fixture
def two_blas_threads():
    """On a machine that defaults to one thread, a missing limit would otherwise go unnoticed."""
    limiter = _get_blas_controller().limit(limits=2)
    _release_blas_control()
    yield
    limiter.restore_original_limits()
    _release_blas_control()


def test_any_thread_can_limit_blas_and_another_can_restore_it(two_blas_threads):
    first, second = contextlib.ExitStack(), contextlib.ExitStack()
    assert get_blas_thread_counts() == {2}
    with limit_blas_threads():
        assert get_blas_thread_counts() == {1}
    with ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(first.enter_context, limit_blas_threads()).result()
        assert get_blas_thread_counts() == {1}
        second.enter_context(limit_blas_threads())
        other_thread.submit(first.close).result()
        assert get_blas_thread_counts() == {1}
        second.close()
        assert get_blas_thread_counts() == {2}
