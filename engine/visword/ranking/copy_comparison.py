"""Confirming at full resolution that two images differ only by compression, scale, borders or orientation."""

import numpy as np

from visword.images.pixels import convert_to_gray, is_gray, resize_image
from visword.images.previews import ICON_SIDE, find_content_bounds
from visword.numerics.arrays import FloatArray, PixelArray
from visword.numerics.vectors import l2_normalize

MAX_COMPARED_SIDE = 2048  # pixels; the digits of a report screen are distinct at this size

_LUMA_SIGMA, _CHROMA_SIGMA = 1.0, 3.0  # pixels; they average out compression noise, but not a glyph's stroke
_RANGE_KERNEL = np.ones((7, 7), np.uint8)
# In gray levels. Compression and resampling errors grow with the contrast nearby.
_MAX_FLAT_DIFFERENCE, _MAX_DIFFERENCE_PER_CONTRAST, _MAX_CHROMA_DIFFERENCE = 10, 0.15, 20
_MAX_DETAIL_ERROR = 0.35  # the norm of the difference between two band-pass images, relative to theirs
_DETAIL_SIGMA, _DETAIL_FLOOR = 3.0, 0.5
_GAIN_LIMITS = (0.7, 1.4)
_ALIGNMENT_SIDE = 256
_ECC_MAX_ITERATIONS, _ECC_TOLERANCE = 30, 1e-4
_IGNORED_EDGE = 3  # pixels


def is_near_copy(a: PixelArray, b: PixelArray, tolerance: float = 1.0) -> bool:
    """Return whether RGB `a` and `b` agree everywhere at the smaller's size. `tolerance` scales what may differ."""
    if _is_within_tolerance(*_resample_to_common_grid(a, b), tolerance):
        return True
    if sorted(a.shape) == sorted(b.shape):
        return False
    a, b = _resample_to_common_grid(*(pixels[find_content_bounds(convert_to_gray(pixels))] for pixels in (a, b)))
    return _is_within_tolerance(a, _align_image(b, a), tolerance)


def _resample_to_common_grid(a: PixelArray, b: PixelArray) -> tuple[PixelArray, PixelArray]:
    """Return `a`, and `b` in the orientation that is most like it, both at the smaller size."""

    def describe_icon(icon: PixelArray) -> FloatArray:
        return l2_normalize((icon - icon.mean()).ravel())

    def orient_image(pixels: PixelArray, orientation: int) -> PixelArray:
        return np.rot90(pixels[::-1] if orientation >= 4 else pixels, orientation)

    icon_a, icon_b = (resize_image(convert_to_gray(pixels), ICON_SIDE, ICON_SIDE) for pixels in (a, b))
    similarities = [
        describe_icon(orient_image(icon_b, orientation)) @ describe_icon(icon_a) for orientation in range(8)
    ]
    b = np.ascontiguousarray(orient_image(b, int(np.argmax(similarities))))
    height, width = np.minimum(a.shape, b.shape)[:2].tolist()
    return _reduce_image(a, width, height), _reduce_image(b, width, height)


def _reduce_image(pixels: PixelArray, width: int, height: int) -> PixelArray:
    import cv2

    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)


def _align_image(pixels: PixelArray, template: PixelArray) -> PixelArray:
    """Correct the few pixels by which the borders of `pixels` were cut differently from those of `template`."""
    import cv2

    scale = min(1, _ALIGNMENT_SIDE / max(template.shape[:2]))
    size = [max(1, round(side * scale)) for side in template.shape[1::-1]]
    grays = [_reduce_image(convert_to_gray(image), *size) for image in (template, pixels)]
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, _ECC_MAX_ITERATIONS, _ECC_TOLERANCE)
    try:
        _, warp = cv2.findTransformECC(*grays, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE, criteria, None, 3)
    except cv2.error:
        return pixels
    warp[:, 2] /= scale
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, warp, template.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _is_within_tolerance(a: PixelArray, b: PixelArray, tolerance: float) -> bool:
    import cv2

    def blur(values: FloatArray, sigma: float) -> FloatArray:
        return cv2.GaussianBlur(values, None, sigma)

    edge = _IGNORED_EDGE if min(a.shape[:2]) > 8 * _IGNORED_EDGE else 0
    inner = np.s_[edge : a.shape[0] - edge, edge : a.shape[1] - edge]
    (luma_a, *chroma_a), (luma_b, *chroma_b) = (
        cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)) for pixels in (a, b)
    )
    contrast = cv2.morphologyEx(cv2.max(luma_a, luma_b), cv2.MORPH_GRADIENT, _RANGE_KERNEL)
    first, second = (blur(luma.astype(np.float32), _LUMA_SIGMA) for luma in (luma_a, luma_b))
    gain = float(np.clip((first.std() + 1) / (second.std() + 1), *_GAIN_LIMITS))
    offset = float(np.clip(first.mean() - gain * second.mean(), -64, 64))
    difference = first - gain * second - offset
    if (np.abs(difference) > tolerance * (_MAX_FLAT_DIFFERENCE + np.float32(_MAX_DIFFERENCE_PER_CONTRAST) * contrast))[
        inner
    ].any():
        return False
    # Adjacent slices and frames may differ little anywhere, but their texture is unrelated.
    error, detail = ((values - blur(values, _DETAIL_SIGMA))[inner].std() for values in (difference, first))
    if error > tolerance * _MAX_DETAIL_ERROR * (detail + _DETAIL_FLOOR):
        return False
    return is_gray(a) != is_gray(b) or all(
        np.abs(blur(cv2.subtract(x, y, dtype=cv2.CV_32F), _CHROMA_SIGMA)).max() <= tolerance * _MAX_CHROMA_DIFFERENCE
        for x, y in zip(chroma_a, chroma_b, strict=True)
    )
