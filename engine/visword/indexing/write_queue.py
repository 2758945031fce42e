"""A bounded queue of writes that run in order in the background."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class WriteQueue:
    """At most `max_pending` writes wait at a time. After one fails, no later one runs, and its error is raised."""

    def __init__(self, max_pending: int) -> None:
        self._max_pending = max_pending
        self._executor = ThreadPoolExecutor(1)
        self._pending: deque[Future[None]] = deque()

    def submit(self, write: Callable[[], None]) -> None:
        """Queue `write`, and block while the queue is full."""
        previous = self._pending[-1] if self._pending else None
        self._pending.append(self._executor.submit(_run_after, previous, write))
        self._wait_for_writes(self._max_pending)

    def close(self) -> None:
        """Wait for all writes."""
        with self._executor:
            self._wait_for_writes(0)

    def _wait_for_writes(self, max_remaining: int) -> None:
        while len(self._pending) > max_remaining:
            self._pending[0].result()  # a failed write stays queued, so that later ones fail too
            self._pending.popleft()


def _run_after(previous: Future[None] | None, write: Callable[[], None]) -> None:
    if previous:
        previous.result()
    write()
