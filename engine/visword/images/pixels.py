"""A decoded image, its limits, and resizing. OpenCV is imported on first use."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from visword.metadata.boxes import Box, NormalizedBox
from visword.metadata.groups import Subject
from visword.numerics.arrays import NumericArray, PixelArray

MAX_PIXELS = 150_000_000  # per frame; above the largest camera sensors and mammograms
MAX_FRAMES = 1_000_000  # a capsule examination has about 50,000
TILE_SIDE = 256  # pixels of a slide's tile
_MAX_GRAY_CHROMA, _MAX_COLORED_FRACTION = 24, 0.12  # a gray scan may have colored marks and panels
_MAX_ASPECT_ERROR = 0.02  # smaller differences between a pixel's width and height are ignored
_MAX_PIXEL_ASPECT = 50


@dataclass
class DecodedImage:
    """One image or frame.

    Attributes:
        pixels: (height, width, 3) RGB, possibly downscaled.
        size: (width, height) of the original as it is displayed, in square pixels.
        frame: Index in a multi-frame file, from 0.
        seconds: Time from the start of a video.
        fields: Non-identifying header values.
        subject: Identifiers of the patient and the study.
        has_burned_in_text: Whether the header declares identifying text in the pixels.
        samples: The stored values, where `pixels` shows only part of their information.
        tile: Its position in a slide, in pixels of the highest resolution.
        scan_area: The part that shows the scan, if the header or the file's other frames tell.
        central_frame: The frame that represents a volume.
    """

    pixels: PixelArray
    size: tuple[int, int]
    frame: int | None = None
    seconds: float | None = None
    fields: dict[str, str] = field(default_factory=dict)
    subject: Subject | None = None
    has_burned_in_text: bool = False
    samples: NumericArray | None = None
    tile: Box | None = None
    scan_area: NormalizedBox | None = None
    central_frame: int | None = None


class Header(NamedTuple):
    """A DICOM file's `fields` and `subject`, as in `DecodedImage`, and its `patient_name`, which is never stored."""

    fields: dict[str, str]
    subject: Subject
    patient_name: str


def check_image_size(width: int, height: int, frame_count: int = 1) -> None:
    """Raise `ValueError` if a header's `width` × `height` or `frame_count` exceeds its limit."""
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"{width} × {height} pixels exceed the limit of {MAX_PIXELS:,}; save it as a tiled TIFF, or downscale it"
        )
    if frame_count > MAX_FRAMES:
        raise ValueError(f"{frame_count:,} frames exceed the limit of {MAX_FRAMES:,}; split the file")


def compute_display_size(width: int, height: int, pixel_aspect: float) -> tuple[int, int]:
    """Return the size in square pixels of `width` × `height` pixels whose width ÷ height is `pixel_aspect`."""
    if abs(pixel_aspect - 1) < _MAX_ASPECT_ERROR or not 1 / _MAX_PIXEL_ASPECT < pixel_aspect < _MAX_PIXEL_ASPECT:
        return width, height
    size = (round(width * pixel_aspect), height) if pixel_aspect > 1 else (width, round(height / pixel_aspect))
    check_image_size(*size)
    return size


def create_square_pixel_image(pixels: PixelArray, pixel_aspect: float) -> DecodedImage:
    """Return RGB `pixels`, whose width ÷ height is `pixel_aspect`, stretched to square pixels."""
    size = compute_display_size(pixels.shape[1], pixels.shape[0], pixel_aspect)
    return DecodedImage(resize_image(pixels, *size), size)


def resize_image(pixels: PixelArray, width: int, height: int) -> PixelArray:
    """Resample `pixels` (rows, columns[, channels]) to `width` × `height` without aliasing."""
    import cv2

    if pixels.shape[:2] == (height, width):
        return pixels
    # OpenCV has a fast path for halving, and the remaining factor, below 2, needs no area averaging.
    while pixels.shape[1] >= 2 * width or pixels.shape[0] >= 2 * height:
        x_factor = 2 if pixels.shape[1] >= 2 * width else 1
        y_factor = 2 if pixels.shape[0] >= 2 * height else 1
        size = pixels.shape[1] // x_factor, pixels.shape[0] // y_factor
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


def resize_longest_side(pixels: PixelArray, side: int, *, min_side: int = 1) -> PixelArray:
    """Resize `pixels` to a longest side of `side`, keeping the aspect ratio down to a shortest side of `min_side`."""
    height, width = pixels.shape[:2]
    scale = side / max(height, width)
    return resize_image(pixels, max(min_side, round(width * scale)), max(min_side, round(height * scale)))


def limit_longest_side(pixels: PixelArray, max_side: int) -> PixelArray:
    """Return `pixels`, downscaled if their longest side exceeds `max_side`."""
    return resize_longest_side(pixels, max_side) if max(pixels.shape[:2]) > max_side else pixels


def convert_to_gray(pixels: PixelArray) -> PixelArray:
    """Convert RGB `pixels` (height, width, 3) to luma (height, width)."""
    import cv2

    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def is_gray(pixels: PixelArray) -> bool:
    """Return whether nearly all of RGB `pixels` have no color."""
    red, green, blue = pixels[:: max(1, len(pixels) // 32), :: max(1, pixels.shape[1] // 32)].astype(np.int16).T
    is_colored = np.abs(red - green) + np.abs(green - blue) > _MAX_GRAY_CHROMA
    return bool(np.count_nonzero(is_colored) <= _MAX_COLORED_FRACTION * red.size)
