"""A pool of worker processes, in which a crash or a timeout fails only the current file."""

import contextlib
import functools
import math
import pickle
import queue
import subprocess
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable

from visword.errors import InputError, ViswordError
from visword.features.description import Entry
from visword.metadata.recipe import Recipe
from visword.runtime.config import RuntimeConfig
from visword.runtime.defaults import DEFAULT_FRAME_TIMEOUT
from visword.runtime.processes import send_message, start_worker, stop_worker
from visword_ingest.workers import worker
from visword_ingest.workers.worker import Task, TaskCompletion

MAX_WORKERS = 1024
_MAX_TASKS_PER_REQUEST = 16
_MIN_REQUESTS_PER_WORKER = 4  # requests shrink towards the end of a job, so that the workers finish together
_MAX_QUEUED_RESULTS = 512
_START_TIMEOUT = 300.0  # seconds
_POLL_INTERVAL = 0.5

_ResultQueue = queue.Queue[Entry | TaskCompletion | Exception]


class WorkerPool:
    """`worker_count` processes, by default one per core, under `config`. `timeout` is in seconds per frame."""

    def __init__(
        self, config: RuntimeConfig, worker_count: int | None = None, timeout: float = DEFAULT_FRAME_TIMEOUT
    ) -> None:
        if not timeout > 0:
            raise InputError(f"timeout must be > 0, got {timeout}")
        if worker_count is not None and not 1 <= worker_count <= MAX_WORKERS:
            raise InputError(f"workers must be in [1, {MAX_WORKERS}], got {worker_count}")
        self.config = config.model_copy(update={"inference_threads": 1})
        self.timeout = timeout
        self._requested_count = worker_count

    @functools.cached_property
    def worker_count(self) -> int:
        """The number of processes."""
        import joblib

        return self._requested_count or joblib.cpu_count()  # respects CPU affinity and container quotas

    def extract_entries(self, tasks: Iterable[Task], recipe: Recipe) -> Generator[Entry | TaskCompletion]:
        """Yield the entries of `tasks` under `recipe`, interleaved. A task's completion follows its entries."""
        pending = deque(tasks)
        results = _ResultQueue(_MAX_QUEUED_RESULTS)
        remaining_count = len(pending)
        supervisors = [_Supervisor(self, recipe, pending, results) for _ in range(min(self.worker_count, len(pending)))]
        try:
            for supervisor in supervisors:
                supervisor.start()
            while remaining_count:
                for supervisor in supervisors:
                    supervisor.enforce_timeout()
                with contextlib.suppress(queue.Empty):
                    result = results.get(timeout=_POLL_INTERVAL)
                    if isinstance(result, Exception):
                        raise result
                    if isinstance(result, TaskCompletion):
                        remaining_count -= 1
                    yield result
        finally:
            for supervisor in supervisors:
                supervisor.terminate()

    def probe_files(self, paths: list[str], recipe: Recipe) -> dict[str, list[Entry]]:
        """Return a probe of each readable frame of the files at `paths`, decoded as for `recipe`, by path."""
        probes: dict[str, list[Entry]] = {}
        with contextlib.closing(self.extract_entries((Task(path, is_probe=True) for path in paths), recipe)) as results:
            for result in results:
                if isinstance(result, Entry):
                    probes.setdefault(result.record.path, []).append(result)
                elif result.is_skipped:
                    probes[result.task.path] = []
        return probes


class _Supervisor(threading.Thread):
    """Sends `pending` tasks to one process of `pool`, queues its `results`, and restarts it when it dies."""

    def __init__(self, pool: WorkerPool, recipe: Recipe, pending: deque[Task], results: _ResultQueue) -> None:
        super().__init__(daemon=True)
        self._pool = pool
        self._recipe = recipe
        self._pending = pending
        self._results = results
        self._process: subprocess.Popen[bytes] | None = None
        self._deadline = math.inf
        self._timed_out = self._terminated = False

    def enforce_timeout(self) -> None:
        if self._process and time.monotonic() > self._deadline:
            self._timed_out = True
            self._process.kill()

    def terminate(self) -> None:
        self._terminated = True
        if self._process:
            self._process.kill()

    def run(self) -> None:
        try:
            while self._pending and not self._terminated:
                self._run_process()
        except Exception as error:
            self._put_result(error)

    def _run_process(self) -> None:
        self._process = start_worker(worker.__name__)
        assigned: deque[Task] = deque()
        self._timed_out = False
        try:
            send_message(self._process.stdin, (self._recipe, self._pool.config))
            self._receive_message(_START_TIMEOUT)
            while not self._terminated and (assigned := self._take_tasks()):
                send_message(self._process.stdin, list(assigned))
                while assigned:
                    if result := self._receive_message(self._pool.timeout):
                        self._put_result(result)
                    if isinstance(result, TaskCompletion):
                        assigned.popleft()
        except (EOFError, OSError, pickle.UnpicklingError):
            if not assigned:
                raise ViswordError(
                    "a worker process did not start; check the free memory, or try --workers 1"
                ) from None
            if self._timed_out:
                error = f"decoding took over {self._pool.timeout:g} s; see --timeout"
            else:
                error = "the decoder crashed, or ran out of memory"
            failed_task = assigned.popleft()
            self._pending.extendleft(reversed(assigned))
            self._put_result(TaskCompletion(failed_task, error))
        finally:
            self._deadline = math.inf
            stop_worker(self._process)

    def _take_tasks(self) -> deque[Task]:
        """Take several files at once. A partition of a file ends the request, so that others take the rest."""
        fair_count = 1 + len(self._pending) // (_MIN_REQUESTS_PER_WORKER * self._pool.worker_count)
        tasks: deque[Task] = deque()
        with contextlib.suppress(IndexError):  # another thread took the last one
            for _ in range(min(_MAX_TASKS_PER_REQUEST, fair_count)):
                tasks.append(self._pending.popleft())
                if tasks[-1].partition_count > 1:
                    break
        return tasks

    def _receive_message(self, timeout: float) -> Entry | TaskCompletion | None:
        assert self._process and self._process.stdout
        self._deadline = time.monotonic() + timeout
        message: worker.WorkerMessage = pickle.load(self._process.stdout)
        self._deadline = math.inf
        if isinstance(message, ViswordError):
            raise message
        return message

    def _put_result(self, result: Entry | TaskCompletion | Exception) -> None:
        while not self._terminated:
            with contextlib.suppress(queue.Full):
                self._results.put(result, timeout=_POLL_INTERVAL)
                return
