"""Decompression of a whole file into memory, within a limit."""

import io
import shutil
from typing import IO

MAX_DECOMPRESSED_BYTES = 2 << 30


def check_decompressed_size(byte_count: int) -> None:
    """Raise `ValueError` if a file cannot be held in memory at `byte_count`."""
    if byte_count > MAX_DECOMPRESSED_BYTES:
        raise ValueError(f"its content exceeds the limit of {MAX_DECOMPRESSED_BYTES >> 20:,} MiB in memory; split it")


class _BoundedBuffer(io.BytesIO):
    def write(self, data: bytes) -> int:  # type: ignore[override]
        check_decompressed_size(self.tell() + len(data))
        return super().write(data)


def read_decompressed(stream: IO[bytes] | io.BufferedIOBase) -> io.BytesIO:
    """Return all that the decompressing `stream` yields, at position 0."""
    buffer = _BoundedBuffer()
    shutil.copyfileobj(stream, buffer)
    buffer.seek(0)
    return buffer
