"""Encapsulated pixel data as one seekable stream, for a video."""

import bisect
import io
import itertools
from typing import BinaryIO


class FragmentStream(io.RawIOBase):
    """The concatenation of `fragments`, pairs of a position and a length, of `stream`."""

    def __init__(self, stream: BinaryIO, fragments: list[tuple[int, int]]) -> None:
        self._stream = stream
        self._fragments = fragments
        self._ends = list(itertools.accumulate(length for _, length in fragments))
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, max(self._ends, default=0))[whence]
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if (index := bisect.bisect(self._ends, self._position)) == len(self._ends):
            return 0
        (start, length), remaining = self._fragments[index], self._ends[index] - self._position
        self._stream.seek(start + length - remaining)
        data = self._stream.read(min(len(buffer), remaining))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
