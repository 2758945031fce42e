"""SLIC superpixels (Achanta et al. 2012), computed at half the resolution of a downscaled image."""

import cv2
import numba
import numpy as np

from visword.images.pixels import resize_longest_side
from visword.numerics.arrays import FloatArray, IntArray, PixelArray

SIDE = 160
MIN_SIDE = 16
DEFAULT_SEGMENT_COUNT = 320
COMPACTNESS = 10.0
ITERATIONS = 3
# OpenCV's 8-bit Lab stores L × 2.55, a + 128 and b + 128.
LAB_SCALE = np.array([100 / 255, 1, 1], np.float32)
LAB_OFFSET = 128


def prepare_image(pixels: PixelArray) -> tuple[PixelArray, PixelArray]:
    """Return RGB `pixels` with a longest side of `SIDE`, as RGB and as OpenCV's 8-bit CIE Lab (D65)."""
    rgb = resize_longest_side(pixels, SIDE, min_side=MIN_SIDE)
    return rgb, cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)


def segment_superpixels(lab: PixelArray, count: int) -> IntArray:
    """Return the index, among about `count` superpixels, of each pixel of `lab`. Some indices may be unused."""
    height, width = lab.shape[:2]
    halved = cv2.resize(lab, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
    planes = np.ascontiguousarray(halved.transpose(2, 0, 1)) * LAB_SCALE[:, None, None]
    return cv2.resize(_run_slic(planes, count), (width, height), interpolation=cv2.INTER_NEAREST)


@numba.njit(cache=True, fastmath=True, nogil=True)
def _run_slic(lab: FloatArray, count: int) -> IntArray:
    _, height, width = lab.shape
    step = max(1.0, np.sqrt(height * width / count))
    row_count, column_count = max(1, round(height / step)), max(1, round(width / step))
    segmentation = np.empty((height, width), np.int32)
    for y in range(height):
        for x in range(width):
            segmentation[y, x] = y * row_count // height * column_count + x * column_count // width
    spatial_weight = np.float32((COMPACTNESS / step) ** 2)
    sums = np.empty((row_count * column_count, 6), np.float32)  # L, a, b, x, y, pixel count
    min_distances = np.empty((height, width), np.float32)
    for _ in range(ITERATIONS):
        sums[:] = 0
        for y in range(height):
            for x in range(width):
                k = segmentation[y, x]
                for channel in range(3):
                    sums[k, channel] += lab[channel, y, x]
                sums[k, 3] += x
                sums[k, 4] += y
                sums[k, 5] += 1
        min_distances[:] = 1e30
        for k in range(row_count * column_count):
            size = sums[k, 5]
            if size == 0:
                continue
            lightness, a, b = sums[k, 0] / size, sums[k, 1] / size, sums[k, 2] / size
            cx, cy = sums[k, 3] / size, sums[k, 4] / size
            # Unsigned indices skip numba's check for negative ones.
            left, right = np.uint32(max(0, cx - step + 1)), np.uint32(min(width, cx + step + 1))
            for y in range(np.uint32(max(0, cy - step + 1)), np.uint32(min(height, cy + step + 1))):
                dy = np.float32(y) - cy
                for x in range(left, right):
                    dl, da, db, dx = lab[0, y, x] - lightness, lab[1, y, x] - a, lab[2, y, x] - b, np.float32(x) - cx
                    distance = dl * dl + da * da + db * db + spatial_weight * (dx * dx + dy * dy)
                    is_closer = distance < min_distances[y, x]
                    segmentation[y, x] = k if is_closer else segmentation[y, x]
                    min_distances[y, x] = min(distance, min_distances[y, x])
    return segmentation
