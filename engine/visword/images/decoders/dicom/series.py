"""The other files of a DICOM file's series, in its directory."""

import contextlib
import functools
import os
from collections import defaultdict
from typing import NamedTuple

from visword.images.decoders.dicom.file import DicomFile
from visword.images.formats import HEADER_LENGTH, detect_format

MAX_DIRECTORY_FILES = 5000  # in a larger directory, each file stands alone


class Series(NamedTuple):
    """The sorted `paths` of a series, the largest `slide_width` among its levels, and its directory's `mtime`."""

    paths: tuple[str, ...]
    slide_width: int
    mtime: int


def find_series(file: DicomFile) -> Series | None:
    """Return the series of `file`, or None if it has no other file nearby."""
    if not (file.path and (key := _get_series_key(file))):
        return None
    directory = os.path.dirname(os.path.abspath(file.path))
    with contextlib.suppress(OSError):
        series = _scan_directory(directory, os.stat(directory).st_mtime_ns).get(key)
        return series if series and len(series.paths) > 1 else None
    return None


def _get_series_key(file: DicomFile) -> tuple[str, ...] | None:
    key = tuple(map(file.get_text, ("SeriesInstanceUID", "PatientID", "PhotometricInterpretation")))
    return key if key[0] else None


@functools.lru_cache(8)
def _scan_directory(directory: str, mtime: int) -> dict[tuple[str, ...], Series]:
    with os.scandir(directory) as scan:
        paths = sorted(entry.path for entry in scan if entry.is_file())
    widths: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for path in paths if len(paths) <= MAX_DIRECTORY_FILES else ():
        with contextlib.suppress(Exception), open(path, "rb") as stream:  # ingestion reports an unreadable file
            if detect_format(stream.read(HEADER_LENGTH)) == "dicom" and (
                key := _get_series_key(file := DicomFile(stream))
            ):
                is_level = "VOLUME" in (file.get("ImageType") or ())
                widths[key][path] = (file.get("TotalPixelMatrixColumns") or 0) if is_level else 0
    return {key: Series(tuple(by_path), max(by_path.values()), mtime) for key, by_path in widths.items()}
