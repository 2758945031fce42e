"""Removing overlays from an image before extraction, so that they do not drive similarity."""

from typing import NamedTuple

import numpy as np

from visword.images.pixels import (
    DecodedImage,
    convert_to_gray,
    is_gray,
    limit_longest_side,
    resize_image,
    resize_longest_side,
)
from visword.images.scan_area import find_scan_area
from visword.metadata.boxes import NormalizedBox, denormalize_box
from visword.numerics.arrays import PixelArray
from visword.overlays.network import predict_overlays
from visword.overlays.text import find_lines

DETECTION_SIDE = 384  # pixels; smaller text than the network finds there is illegible in a thumbnail

# In a color image, the network runs only if some window has this many edge pixels of thin, contrasting strokes.
_STROKE_KERNEL, _MIN_STROKE_CONTRAST = np.ones((7, 7), np.uint8), 35
_STROKE_WINDOW, _MIN_STROKE_EDGES = (24, 24), 115
_MAX_UNSCALED_SIDE = 240  # a larger image is also checked at half its size, for thick strokes
_MARK_CORE_LOGIT, _MIN_MARK_CORE_CELLS, _DRAWN_LOGIT = 2.5, 4, -1.0
_MIN_CONTENT_FRACTION, _MIN_CONTENT_CONTRAST = 0.02, 16  # with less, the text is the image's content
_CROSS_SECTIONAL_MODALITIES = ("CT", "MR", "PT")


class CleanImage(NamedTuple):
    """The `pixels` to extract, the `area` of the image that they show if cropped, and the image's `text_masks`."""

    pixels: PixelArray
    area: NormalizedBox | None
    text_masks: list[PixelArray]


def suppress_overlays(image: DecodedImage, min_side: int) -> CleanImage:
    """Return the scan area of `image` without text and marks. It may be downscaled to no less than `min_side`.

    An image without overlays keeps its own array.
    """
    pixels = image.pixels
    reduced = limit_longest_side(pixels, DETECTION_SIDE)
    is_scan = not image.tile and is_gray(reduced)
    text_masks, mask = (
        _detect_overlays(reduced, is_scan)
        if is_scan or (not image.tile and _may_have_text(convert_to_gray(reduced)))
        else ([], None)
    )
    if mask is not None:
        while max(pixels.shape[:2]) >= 2 * DETECTION_SIDE and min(pixels.shape[:2]) >= 2 * min_side:
            pixels = resize_image(pixels, pixels.shape[1] // 2, pixels.shape[0] // 2)
        pixels = _fill_mask(pixels, mask)
        if not _has_content(pixels):
            return CleanImage(image.pixels, None, text_masks)
    area = image.scan_area
    if (
        not area
        and is_scan
        and not image.central_frame
        and image.fields.get("modality") not in _CROSS_SECTIONAL_MODALITIES
    ):
        area = find_scan_area([pixels])
    if area:
        x, y, width, height = denormalize_box(area, pixels.shape[1::-1])
        pixels = np.ascontiguousarray(pixels[y : y + height, x : x + width])
    return CleanImage(pixels, area, text_masks)


def _may_have_text(gray: PixelArray) -> bool:
    import cv2

    for operation in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT) if min(gray.shape) > 1 else ():
        strokes = (cv2.morphologyEx(gray, operation, _STROKE_KERNEL) > _MIN_STROKE_CONTRAST).view(np.uint8)
        edges = (strokes[1:, 1:] ^ strokes[1:, :-1]) + (strokes[1:, 1:] ^ strokes[:-1, 1:])
        if cv2.boxFilter(edges, cv2.CV_16U, _STROKE_WINDOW, normalize=False).max() >= _MIN_STROKE_EDGES:
            return True
    return max(gray.shape) > _MAX_UNSCALED_SIDE and _may_have_text(resize_longest_side(gray, max(gray.shape) // 2))


def _detect_overlays(pixels: PixelArray, is_scan: bool) -> tuple[list[PixelArray], PixelArray | None]:
    """Return a mask of any text in `pixels`, and one of its strokes and, if it `is_scan`, of drawn marks."""
    logits = predict_overlays(pixels)
    lines = find_lines(logits.lines)
    text_masks = [] if lines is None else [lines]
    mask = np.zeros(logits.lines.shape, bool) if lines is None else (lines > 0) & (logits.strokes > _DRAWN_LOGIT)
    if is_scan and np.count_nonzero(logits.marks > _MARK_CORE_LOGIT) >= _MIN_MARK_CORE_CELLS:
        mask |= (logits.marks > _DRAWN_LOGIT) | (logits.strokes > _MARK_CORE_LOGIT)
    return text_masks, mask.view(np.uint8) if mask.any() else None


def _fill_mask(pixels: PixelArray, mask: PixelArray) -> PixelArray:
    """Return `pixels` with the cells of `mask` interpolated from their surroundings."""
    import cv2

    mask = cv2.resize(mask * 255, pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR) > 60
    return cv2.inpaint(pixels, mask.view(np.uint8), 2, cv2.INPAINT_NS)


def _has_content(pixels: PixelArray) -> bool:
    gray = convert_to_gray(pixels)[::4, ::4]
    return bool(np.mean(np.abs(gray - np.median(gray)) > _MIN_CONTENT_CONTRAST) >= _MIN_CONTENT_FRACTION)
