"""Digests of a file's status and content, and recognition of a picture that was saved again."""

import functools
import hashlib
import os
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import xxhash

from visword.images.decoding import decode_image
from visword.images.pixels import DecodedImage, convert_to_gray, resize_image
from visword.images.previews import ICON_SIDE
from visword.numerics.arrays import PixelArray

SKIP_SIMILAR_FLAG = 1  # bit 0 of a stored fingerprint is set if the file was ingested with `skip_similar`
# Gray levels between two 32 × 32 reductions of one image. Consecutive capsule frames exceed the second.
MAX_MEAN_DIFFERENCE, MAX_PIXEL_DIFFERENCE = 2.0, 12
_MAX_RENDERING_DIFFERENCE, _MAX_COLOR_DIFFERENCE = 1.0, 3.0  # mean levels
_FINGERPRINT_BYTES = 6
_CHUNK_BYTES = 120 << 10  # below the size from which malloc maps fresh pages
_CHUNKS_PER_HEARTBEAT = 100


class SourceFile(NamedTuple):
    """A file's canonical `path`, its `subdirectory` of a source, its `size`, and a `fingerprint` of size and mtime."""

    path: str
    subdirectory: str
    size: int
    fingerprint: int


def describe_file(path: str, status: os.stat_result, subdirectory: str = "") -> SourceFile:
    """Return the file at `path` in `subdirectory`, whose `os.stat` is `status`."""
    digest = hashlib.blake2b(b"%d %d" % (status.st_size, status.st_mtime_ns), digest_size=_FINGERPRINT_BYTES)
    fingerprint = (int.from_bytes(digest.digest()) + 1) << 1  # never 0, and leaves bit 0 for the flag
    return SourceFile(path, subdirectory, status.st_size, fingerprint)


def identify_file(path: str) -> Hashable:
    """Return what all links to `path` share: the device and inode, or where inodes are 0, the resolved path."""
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def compute_pixel_digest(image: DecodedImage) -> str:
    """Return a digest that images share only if they look the same and hold the same values, in any format."""
    digest = xxhash.xxh3_128(repr(image.size).encode())
    digest.update(np.ascontiguousarray(image.pixels).data)
    # A window, an alpha channel or a blend of channels may hide a difference.
    samples = image.pixels if image.samples is None else np.atleast_3d(image.samples)
    if not (
        samples.shape[:2] == image.pixels.shape[:2] and samples.shape[2] in (1, 3) and (samples == image.pixels).all()
    ):
        for row in samples:
            digest.update(row.astype(np.float64).tobytes())
    return digest.hexdigest()


def compute_content_digest(data: bytes) -> str:
    """Return the digest of a file that holds `data`."""
    return xxhash.xxh3_128_hexdigest(data)


def compute_file_digest(path: str | os.PathLike[str], heartbeat: Callable[[], None] | None = None) -> str:
    """Return the content digest of the regular file at `path`, or "" if it cannot be read.

    `heartbeat` is called at intervals while a large file is read.
    """
    digest = xxhash.xxh3_128()
    try:
        with open(path, "rb", buffering=0) as file:
            for count, chunk in enumerate(iter(functools.partial(file.read, _CHUNK_BYTES), b""), 1):
                digest.update(chunk)
                if heartbeat and not count % _CHUNKS_PER_HEARTBEAT:
                    heartbeat()
    except OSError:
        return ""
    return digest.hexdigest()


def is_same_picture(icons: tuple[bytes, bytes], thumbnails: tuple[bytes | None, bytes | None]) -> bool:
    """Return whether two images with these `icons` and JPEG `thumbnails` differ only by compression or scale."""
    if all(icons) and _is_close(*(np.frombuffer(icon, np.uint8) for icon in icons)):
        return True
    # An icon is cut to the image's content, whose edge can move with compression noise. A thumbnail is not.
    return all(thumbnails) and _is_close(
        *(resize_image(convert_to_gray(decode_image(data or b"").pixels), ICON_SIDE, ICON_SIDE) for data in thumbnails)
    )


def is_same_rendering(icons: tuple[bytes, bytes], thumbnails: tuple[bytes | None, bytes | None]) -> bool:
    """Return whether two decodings of one file, with these `icons` and JPEG `thumbnails`, have the same levels."""
    first, second = (np.frombuffer(icon, np.uint8).astype(np.int16) for icon in icons)
    if np.abs(first - second).mean() > _MAX_RENDERING_DIFFERENCE:
        return False
    colors = [decode_image(data, min_side=ICON_SIDE).pixels.mean(axis=(0, 1)) for data in thumbnails if data]
    return bool(np.ptp(colors, axis=0).max() <= _MAX_COLOR_DIFFERENCE)


def _is_close(a: PixelArray, b: PixelArray) -> bool:
    differences = np.abs(a.astype(np.int16) - b)
    return bool(differences.mean() <= MAX_MEAN_DIFFERENCE and differences.max() <= MAX_PIXEL_DIFFERENCE)
