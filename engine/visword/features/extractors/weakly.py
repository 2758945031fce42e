"""Color and texture histograms of every superpixel, after Wang et al."""

import cv2
import numba
import numpy as np

from visword.features.extractor import Features, extractor
from visword.features.extractors.lbp import ROTATION_INVARIANT_BINS, compute_lbp_codes
from visword.features.extractors.superpixels import DEFAULT_SEGMENT_COUNT, SIDE, prepare_image, segment_superpixels
from visword.images.pixels import convert_to_gray
from visword.numerics.arrays import FloatArray, IntArray, PixelArray

BIN_COUNT = 16
CHANNEL_COUNT = 15


@extractor(side=SIDE)
def extract_weakly(pixels: PixelArray, *, segments: int = DEFAULT_SEGMENT_COUNT) -> Features:
    """Return 240 values for each of about `segments` superpixels of RGB `pixels`.

    They are 16-bin histograms of intensity, HSV, normalized RGB, rg chromaticity, LBP, two opponent colors and RGB.
    """
    rgb, lab = prepare_image(pixels)
    texture = cv2.LUT(compute_lbp_codes(convert_to_gray(rgb)), ROTATION_INVARIANT_BINS)
    hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL)
    counts, moments = _accumulate_histograms(rgb, hsv, texture, segment_superpixels(lab, segments))
    is_used = moments[:, 2] > 0
    areas = moments[is_used, 2:]
    positions = (moments[is_used, :2] / areas + 0.5) / rgb.shape[1::-1]
    return Features(counts[is_used].reshape(-1, CHANNEL_COUNT * BIN_COUNT) / areas, positions)


@numba.njit(cache=True, fastmath=True, nogil=True)
def _accumulate_histograms(
    rgb: PixelArray, hsv: PixelArray, texture: PixelArray, segmentation: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return each superpixel's histograms (15, 16), and its sum of x, sum of y and area."""
    counts = np.zeros((segmentation.max() + 1, CHANNEL_COUNT, BIN_COUNT), np.float32)
    moments = np.zeros((len(counts), 3), np.float32)
    for y in range(segmentation.shape[0]):
        for x in range(segmentation.shape[1]):
            k = segmentation[y, x]
            r, g, b = np.int64(rgb[y, x, 0]), np.int64(rgb[y, x, 1]), np.int64(rgb[y, x, 2])
            l1_scale, l2_scale = BIN_COUNT / (r + g + b + 0.01), BIN_COUNT / (np.sqrt(r * r + g * g + b * b) + 0.01)
            # Each divisor or shift maps the channel's value range to 16 bins.
            counts[k, 0, (r + g + b) // 48] += 1
            for channel in range(3):
                counts[k, 1 + channel, hsv[y, x, channel] >> 4] += 1
                counts[k, 4 + channel, int(rgb[y, x, channel] * l2_scale)] += 1
                counts[k, 12 + channel, rgb[y, x, channel] >> 4] += 1
            counts[k, 7, int(r * l1_scale)] += 1
            counts[k, 8, int(g * l1_scale)] += 1
            counts[k, 9, texture[y, x]] += 1
            counts[k, 10, (r - g + 256) >> 5] += 1
            counts[k, 11, (r + g - 2 * b + 512) >> 6] += 1
            moments[k, 0] += x
            moments[k, 1] += y
            moments[k, 2] += 1
    return counts, moments
