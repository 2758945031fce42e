"""Decoding untrusted files in other processes, within limits of time and memory."""

import contextlib
import pickle
import queue
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import psutil

from visword.errors import ImageError
from visword.images.decoders.request import FrameRequest
from visword.images.pixels import DecodedImage
from visword.runtime.processes import send_message, start_worker, stop_worker

FRAME_TIMEOUT = 10.0  # seconds
MAX_MEMORY_BYTES = 2 << 30

_START_TIMEOUT = 60.0
_MAX_IDLE_MEMORY_BYTES = 400 << 20  # a process that keeps more is not reused
_POLL_INTERVAL = 0.02
_NAME = "the file"

# The next frame, a description of damage, the error that ends the file, or None at its end.
DecoderMessage = DecodedImage | str | ImageError | None


class DecoderPool:
    """One process for each file that is being decoded. Idle ones are reused, and end with this process."""

    def __init__(self, timeout: float = FRAME_TIMEOUT, max_memory_bytes: int = MAX_MEMORY_BYTES) -> None:
        self._timeout = timeout
        self._max_memory_bytes = max_memory_bytes
        self._idle: queue.SimpleQueue[_DecoderProcess] = queue.SimpleQueue()
        self._idle.put(_DecoderProcess())  # so that the first file does not wait for imports

    def wrap_file(self, data: bytes) -> "IsolatedFile":
        """Return `data` as an image source that this pool decodes."""
        file = IsolatedFile(data)
        file.pool = self
        return file

    def decode_frames(self, data: bytes, request: FrameRequest) -> Iterator[DecodedImage]:
        """Yield the frames of the file `data` for `request`, without their `samples`, or raise `ImageError`."""
        with self._borrow_process() as process:
            process.send((bytes(data), request._replace(report_damage=None)))
            while isinstance(message := process.receive(self._timeout, self._max_memory_bytes), DecodedImage | str):
                if isinstance(message, DecodedImage):
                    yield message
                    process.send(None)
                elif request.report_damage:
                    request.report_damage(message)
        if message:
            raise message

    @contextlib.contextmanager
    def _borrow_process(self) -> Iterator["_DecoderProcess"]:
        process = self._take_idle_process() or _DecoderProcess()
        try:
            process.wait_until_ready()
            yield process
        finally:
            if process.is_reusable():
                self._idle.put(process)
            else:
                process.stop()

    def _take_idle_process(self) -> "_DecoderProcess | None":
        with contextlib.suppress(queue.Empty):
            while not (process := self._idle.get_nowait()).is_reusable():  # it was killed meanwhile
                process.stop()
            return process
        return None


class IsolatedFile(bytes):
    """A file's content, which `decode_frames` passes to `pool`."""

    pool: DecoderPool


class _DecoderProcess:
    """A process that answers a file with its first message, and None with the next one."""

    def __init__(self) -> None:
        self._process = start_worker(f"{__package__}.isolated_worker")
        self._monitor = psutil.Process(self._process.pid)
        self._reader = ThreadPoolExecutor(1)
        self._is_ready = False

    def wait_until_ready(self) -> None:
        if not self._is_ready:
            self.receive(_START_TIMEOUT, MAX_MEMORY_BYTES)
            self._is_ready = True

    def is_reusable(self) -> bool:
        return self._process.poll() is None and self._measure_memory() <= _MAX_IDLE_MEMORY_BYTES

    def send(self, message: tuple[bytes, FrameRequest] | None) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` reports it
            send_message(self._process.stdin, message)

    def receive(self, timeout: float, max_memory_bytes: int) -> DecoderMessage:
        assert self._process.stdout
        future, deadline = self._reader.submit(pickle.load, self._process.stdout), time.monotonic() + timeout
        reason = None
        while not (reason or wait([future], _POLL_INTERVAL).done):
            if time.monotonic() > deadline:
                reason = f"decoding took over {timeout:g} s; add the file with `visword ingest`"
            elif self._measure_memory() > max_memory_bytes:
                reason = f"decoding needs over {max_memory_bytes >> 20:,} MiB; add the file with `visword ingest`"
        if reason or future.exception():
            self._process.kill()
            self._process.wait()
            raise ImageError(_NAME, reason or "the decoder crashed, or ran out of memory")
        return future.result()

    def stop(self) -> None:
        stop_worker(self._process)
        self._reader.shutdown()

    def _measure_memory(self) -> int:
        with contextlib.suppress(psutil.Error):
            return self._monitor.memory_info().rss
        return 0
