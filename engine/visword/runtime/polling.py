"""Polling for a condition."""

import operator
from collections.abc import Callable

import tenacity


def wait_until(condition: Callable[[], object], timeout: float, interval: float = 0.05) -> bool:
    """Call `condition` every `interval` seconds until its result is true. Return False after `timeout` seconds."""
    poll = tenacity.Retrying(
        retry=tenacity.retry_if_result(operator.not_),
        stop=tenacity.stop_after_delay(timeout),
        wait=tenacity.wait_fixed(interval),
        retry_error_callback=lambda _: False,
    )
    return bool(poll(condition))
