"""Finding burned-in text, and covering it in what people see."""

from collections.abc import Sequence

import numpy as np

from visword.images.decoding import decode_image
from visword.images.pixels import limit_longest_side, resize_image, resize_longest_side
from visword.images.previews import THUMBNAIL_SIDE, encode_jpeg
from visword.numerics.arrays import FloatArray, PixelArray
from visword.overlays.network import predict_overlays

COVER_COLOR = (72, 78, 88)

# A line has a certain core, and extends over the probable area around it. The values are log-odds.
_CORE_LOGIT, _EXTENT_LOGIT = 2.0, -1.0
_MIN_CORE_CELLS, _MIN_CORE_FRACTION = 8, 0.2
_MARGIN_KERNEL = np.ones((3, 3), np.uint8)
_MIN_BOX_FILL, _MAX_LINE_CELLS, _MIN_COVERAGE = 0.6, 12, 64
_LINE_MARGIN = 0.6  # of a line's height, at each end; for a last glyph that the network is unsure of
_MIN_DETECTION_SIDE = 320  # pixels; a smaller image is enlarged, for its smallest text
_LARGE_TEXT_SIDE, _MIN_SCALE_STEP = 320, 1.5  # a larger image is also checked at this size
# JPEG comment segments, which say whether a thumbnail that was checked for text had any.
_COMMENTS = {False: b"\xff\xfe\x00\x09no text", True: b"\xff\xfe\x00\x0aredacted"}
_JFIF_HEADER_BYTES = 20


def find_lines(logits: FloatArray) -> PixelArray | None:
    """Return a mask of the lines of text in the network's `logits`, or None if there is none."""
    import cv2

    if np.count_nonzero(is_core := logits > _CORE_LOGIT) < _MIN_CORE_CELLS:
        return None
    count, labels, statistics, _ = cv2.connectedComponentsWithStats((logits > _EXTENT_LOGIT).view(np.uint8))
    core_counts = np.bincount(labels[is_core], minlength=count)
    is_line = core_counts >= np.maximum(_MIN_CORE_CELLS, _MIN_CORE_FRACTION * statistics[:, cv2.CC_STAT_AREA])
    mask = cv2.dilate(is_line[labels].view(np.uint8), _MARGIN_KERNEL)
    for x, y, width, height, area in statistics[is_line].tolist():
        if area >= _MIN_BOX_FILL * width * height:  # or else it is slanted, or joins distant lines
            margin = round(_LINE_MARGIN * min(width, height, _MAX_LINE_CELLS))
            x_margin, y_margin = (margin, 1) if width >= height else (1, margin)
            mask[max(0, y - y_margin) : y + height + y_margin, max(0, x - x_margin) : x + width + x_margin] = 1
    return mask if is_line.any() else None


def detect_text(pixels: PixelArray) -> list[PixelArray]:
    """Return masks of the text of any legible size in RGB `pixels`, one for each scale that shows some."""
    side = max(_MIN_DETECTION_SIDE, *pixels.shape[:2])
    sides = [side, *([_LARGE_TEXT_SIDE] if side >= _MIN_SCALE_STEP * _LARGE_TEXT_SIDE else [])]
    masks = (find_lines(predict_overlays(resize_longest_side(pixels, side)).lines) for side in sides)
    return [mask for mask in masks if mask is not None]


def cover_text(pixels: PixelArray, masks: Sequence[PixelArray]) -> PixelArray:
    """Return RGB `pixels` with `masks`, of any resolution, filled opaquely. A blur could be reversed."""
    covered = pixels.copy() if masks else pixels
    for mask in masks:
        covered[resize_image(mask * 255, pixels.shape[1], pixels.shape[0]) > _MIN_COVERAGE] = COVER_COLOR
    return covered


def hide_text(pixels: PixelArray, max_side: int) -> PixelArray:
    """Return RGB `pixels`, downscaled to at most `max_side`, with their text covered."""
    pixels = limit_longest_side(pixels, max_side)
    return cover_text(pixels, detect_text(pixels))


def create_thumbnail(pixels: PixelArray, text_masks: Sequence[PixelArray]) -> bytes:
    """Return the JPEG thumbnail of RGB `pixels` with `text_masks` covered."""
    data = encode_jpeg(cover_text(limit_longest_side(pixels, THUMBNAIL_SIDE), text_masks))
    return data[:_JFIF_HEADER_BYTES] + _COMMENTS[bool(text_masks)] + data[_JFIF_HEADER_BYTES:]


def redact_thumbnail(thumbnail: bytes) -> bytes:
    """Return the stored `thumbnail` for display. One from format 1 may show text."""
    if not thumbnail or thumbnail.startswith(tuple(_COMMENTS.values()), _JFIF_HEADER_BYTES):
        return thumbnail
    pixels = decode_image(thumbnail).pixels
    return create_thumbnail(pixels, masks) if (masks := detect_text(pixels)) else thumbnail


def has_covered_text(thumbnail: bytes) -> bool:
    """Return whether the image of the stored `thumbnail` has text."""
    return redact_thumbnail(thumbnail).startswith(_COMMENTS[True], _JFIF_HEADER_BYTES)
