"""The entry point from a path, bytes, an array or a Pillow image to decoded images."""

import contextlib
import functools
import gzip
import importlib
import io
import itertools
import os
import stat
import warnings
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, BinaryIO, Union

import numpy as np

from visword.errors import ImageError, SkippedImageError
from visword.images import scan_area
from visword.images.decoders.compression import read_decompressed
from visword.images.decoders.file_cache import get_cached
from visword.images.decoders.request import FrameRequest, NotIndexableError
from visword.images.formats import FileFormat, detect_format, find_refusal, read_start
from visword.images.intensity import convert_to_rgb
from visword.images.isolation import IsolatedFile
from visword.images.pixels import DecodedImage, Header, check_image_size, is_gray, resize_image
from visword.metadata.boxes import NormalizedBox

if TYPE_CHECKING:
    from PIL import Image

ImageSource = Union[str, os.PathLike[str], bytes, np.ndarray, "Image.Image"]

# Stored with each file. After an increase, ingestion checks every file, and extracts those whose pixels have changed.
DECODER_VERSION = 1

_GIB = 1 << 30
_DECODERS: dict[FileFormat, tuple[str, str, float]] = {  # module, function, and the largest file in bytes
    "still": ("stills", "decode_still", _GIB),
    "tiff": ("tiff", "decode_tiff", np.inf),
    "dicom": ("dicom.decoder", "decode_dicom", np.inf),
    "video": ("video", "decode_video", 256 * _GIB),
    "nifti": ("volumes", "decode_nifti", np.inf),
    "nrrd": ("volumes", "decode_nrrd", np.inf),
}
_MAX_REDUCED_PIXELS = 1 << 24  # of a frame that was requested with `min_side`
_MAX_REASON_LENGTH = 300
_ALL_FRAMES = FrameRequest()


def decode_frames(source: ImageSource, request: FrameRequest = _ALL_FRAMES) -> Generator[DecodedImage]:
    """Yield the frames of `source` for `request`, or raise `ImageError`."""
    if isinstance(source, IsolatedFile):
        yield from source.pool.decode_frames(source, request)
        return
    name = get_source_name(source)
    try:
        for image in _decode_source(source, request):
            while request.min_side and _is_oversized(image, request.min_side):
                image.pixels = resize_image(image.pixels, image.pixels.shape[1] // 2, image.pixels.shape[0] // 2)
            yield image
    except NotIndexableError as error:
        raise SkippedImageError(name, str(error)) from None
    except MemoryError:
        raise ImageError(name, "there is not enough memory to decode it") from None
    except Exception as error:  # decoders raise arbitrary exception types on corrupt files
        cause = error.strerror.lower() if isinstance(error, OSError) and error.strerror else str(error)
        raise ImageError(name, " ".join(cause.split())[:_MAX_REASON_LENGTH] or "the file is corrupt") from error


def decode_image(source: ImageSource, *, min_side: int | None = None, frame: int | None = None) -> DecodedImage:
    """Return the frame of `source` with index `frame`: by default the first, or the central slice of a volume.

    `min_side` is as in `FrameRequest`.
    """
    with contextlib.closing(decode_frames(source, FrameRequest(min_side, frame or 0))) as images:
        image = next(images, None)
    if image is None or frame not in (None, image.frame or 0):
        raise ImageError(get_source_name(source), f"it has no frame {frame or 0}")
    if frame is None and image.central_frame:
        return decode_image(source, min_side=min_side, frame=image.central_frame)
    return image


def read_header(path: str) -> Header | None:
    """Return the header of the DICOM file at `path`, or None for another format or an unreadable file."""
    with contextlib.suppress(Exception), _open_source(path) as file:  # decoding it will report the cause
        start, is_gzipped = read_start(file)
        if detect_format(start) == "dicom":
            from visword.images.decoders.dicom import header
            from visword.images.decoders.dicom.file import DicomFile

            _ignore_decoder_warnings()
            return header.read_header(DicomFile(_decompress_file(file) if is_gzipped else file))
    return None


@contextlib.contextmanager
def name_image_errors(name: str) -> Iterator[None]:
    """Raise an `ImageError` of the block under `name`, for bytes whose origin only the caller knows."""
    try:
        yield
    except ImageError as error:
        raise ImageError(name, error.reason) from None


def is_pillow_image(source: object) -> bool:
    """Return whether `source` is an instance of `PIL.Image.Image`, without importing Pillow."""
    return hasattr(source, "getbands")


def get_source_name(source: ImageSource) -> str:
    """Return what an error calls `source`."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return "the file" if isinstance(source, bytes) else "the array" if isinstance(source, np.ndarray) else "the image"


def _is_oversized(image: DecodedImage, min_side: int) -> bool:
    height, width = image.pixels.shape[:2]
    return height * width > _MAX_REDUCED_PIXELS and min(height, width) >= 2 * min_side


def _decode_source(source: ImageSource, request: FrameRequest) -> Iterator[DecodedImage]:
    if isinstance(source, np.ndarray):
        pixels = convert_to_rgb(source)
        check_image_size(pixels.shape[1], pixels.shape[0])
        yield DecodedImage(pixels, (pixels.shape[1], pixels.shape[0]), samples=source)
    elif isinstance(source, str | os.PathLike | bytes):
        with _open_source(source) as file:
            find_area = functools.cache(lambda: get_cached(file, "scan area", lambda: _find_cine_area(source)))
            for image in _decode_file(file, request):
                if image.seconds is not None or (image.frame is not None and image.fields.get("modality") == "US"):
                    image.scan_area = image.scan_area or find_area()
                yield image
    elif is_pillow_image(source):
        from visword.images.decoders.stills import convert_pillow_image

        check_image_size(*source.size)
        yield convert_pillow_image(source)
    else:
        raise ValueError(f"expected a path, bytes, an array or a Pillow image, got {type(source).__name__}")


def _find_cine_area(source: str | os.PathLike[str] | bytes) -> NormalizedBox | None:
    """Return the scan area in the first frames of `source`, so that it does not depend on the requested ones."""
    frames = []
    with contextlib.suppress(ValueError), _open_source(source) as file:  # decoding all frames reports it
        for image in itertools.islice(_decode_file(file, FrameRequest(scan_area.SIDE)), scan_area.CINE_FRAME_COUNT):
            if not is_gray(image.pixels):
                return None
            frames.append(image.pixels)
    return scan_area.find_scan_area(frames) if len(frames) > 1 else None


def _open_source(source: str | os.PathLike[str] | bytes) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if not stat.S_ISREG(mode := os.stat(source).st_mode):  # opening a named pipe would block
        raise ValueError("a directory; index it with `ingest`" if stat.S_ISDIR(mode) else "not a regular file")
    return open(os.fspath(source), "rb")


def _decompress_file(file: BinaryIO) -> BinaryIO:
    return read_decompressed(gzip.GzipFile(fileobj=file))


def _ignore_decoder_warnings() -> None:
    # Decoders warn about irregularities that they handle, and pydicom's warnings quote the header.
    warnings.filterwarnings("ignore", module="PIL|pydicom|tifffile|nibabel|nrrd")


def _decode_file(file: BinaryIO, request: FrameRequest) -> Iterator[DecodedImage]:
    start, is_gzipped = read_start(file)
    file_format = detect_format(start)
    if refusal := find_refusal(getattr(file, "name", ""), file_format):
        raise ValueError(refusal)
    if not file_format:
        raise ValueError("not an image, DICOM or video file of a supported format" if start else "the file is empty")
    module_name, function_name, max_bytes = _DECODERS[file_format]
    if is_gzipped and file_format != "nifti":  # that decoder streams, and caches its result
        file = _decompress_file(file)
    if (size := file.seek(0, os.SEEK_END)) > max_bytes:
        raise ValueError(f"{size >> 20:,} MiB exceed the limit of {int(max_bytes) >> 20:,} MiB for this format")
    file.seek(0)
    _ignore_decoder_warnings()
    return getattr(importlib.import_module(f"visword.images.decoders.{module_name}"), function_name)(file, request)
