"""The thumbnail and the icon that are stored with an image, and border detection."""

import numpy as np

from visword.images.pixels import convert_to_gray, limit_longest_side, resize_image
from visword.numerics.arrays import PixelArray

THUMBNAIL_SIDE = 160
THUMBNAIL_QUALITY = 80
ICON_SIDE = 32
_ICON_OVERSAMPLING = 4
_MAX_BORDER_RANGE = 12  # gray levels between the extremes of a uniform border, after JPEG compression
_MAX_BORDER_PASSES = 3
_MAX_CROP_FACTOR = 5  # smaller content is an object on a plain background, not a bordered image


def encode_jpeg(pixels: PixelArray, max_side: int = THUMBNAIL_SIDE, quality: int = THUMBNAIL_QUALITY) -> bytes:
    """Encode RGB `pixels`, downscaled to at most `max_side` pixels, at `quality` (0 to 100) and without metadata."""
    import cv2

    pixels = limit_longest_side(pixels, max_side)
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return encoded.tobytes()


def create_icon(pixels: PixelArray, *, keep_borders: bool = False) -> PixelArray:
    """Return RGB `pixels` as a 32 × 32 gray image for near-duplicate detection, cropped unless `keep_borders`."""
    gray = convert_to_gray(pixels)
    side = _ICON_OVERSAMPLING * ICON_SIDE
    content = gray if keep_borders else gray[find_content_bounds(gray)]
    return resize_image(resize_image(content, side, side), ICON_SIDE, ICON_SIDE)


def find_content_bounds(gray: PixelArray) -> tuple[slice, slice]:
    """Return the rows and columns of `gray` (height, width) inside its uniform borders, of any gray level."""
    top, left, (bottom, right) = 0, 0, gray.shape
    for _ in range(_MAX_BORDER_PASSES):  # a border is uniform only after the perpendicular ones are removed
        previous = (top, bottom, left, right)
        top, bottom = _find_nonuniform_range(gray[top:bottom, left:right], 1, top)
        left, right = _find_nonuniform_range(gray[top:bottom, left:right], 0, left)
        if previous == (top, bottom, left, right):
            break
    return slice(top, bottom), slice(left, right)


def _find_nonuniform_range(gray: PixelArray, axis: int, offset: int) -> tuple[int, int]:
    lines = np.flatnonzero(gray.max(axis) - gray.min(axis) > _MAX_BORDER_RANGE)
    length = gray.shape[1 - axis]
    if not len(lines) or lines[-1] - lines[0] < length / _MAX_CROP_FACTOR:
        return offset, offset + length
    return offset + int(lines[0]), offset + int(lines[-1]) + 1
