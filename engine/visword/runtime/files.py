"""Atomic file creation and text decoding."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

# A table has little prose, so the scores of Latin code pages differ by chance. This is the commonest one.
_ENCODING_PRIORS: dict[str | None, float] = {"Windows-1252": 0.01}


@contextlib.contextmanager
def open_atomic(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the block succeeds. With `private`, only the owner can read it."""
    temporary_path = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        with open(temporary_path, "wb", opener=functools.partial(os.open, mode=0o600 if private else 0o666)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def create_once(path: Path, create: Callable[[], None], lock_path: Path) -> None:
    """Call `create` unless `path` exists. Concurrent processes wait on the file lock `lock_path`."""
    if path.exists():
        return
    from filelock import FileLock

    lock_path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock_path):
        if not path.exists():
            create()


def decode_text(data: bytes, encoding: str | None = None, errors: str = "strict") -> tuple[str, str]:
    """Return `data` as text, and its `encoding`, which by default is detected. `errors` is as for `bytes.decode`."""
    import chardet

    if not encoding:
        guesses = chardet.detect_all(data, ignore_threshold=True, max_bytes=max(1, len(data)))
        best = max(guesses, key=lambda guess: guess["confidence"] + _ENCODING_PRIORS.get(guess["encoding"], 0))
        encoding = best["encoding"] or "utf-8"
    return data.decode(encoding, errors), encoding
