"""Salient superpixels: the color range of each superpixel that contains a blob keypoint."""

import cv2
import numba
import numpy as np

from visword.features.extractor import Features, extractor
from visword.features.extractors.superpixels import (
    DEFAULT_SEGMENT_COUNT,
    LAB_OFFSET,
    LAB_SCALE,
    SIDE,
    prepare_image,
    segment_superpixels,
)
from visword.numerics.arrays import FloatArray, IntArray, PixelArray

BLOB_SIGMAS = (1.2, 2.4)  # in pixels of the resized image
BLOB_THRESHOLD = 0.02  # low enough for a faint lesion of a few pixels
KERNEL_RADIUS_IN_SIGMAS = 2.5
BLACK_LEVEL = 20  # in OpenCV's 8-bit L
BLACK_WINDOW = (9, 9)
MAX_GRAY_CHROMA = 3  # |a| and |b| up to this are compression noise
MAX_GRAY_CHROMATIC_FRACTION = 0.05  # of the non-black pixels

# The descriptor of a gray image: smoothing windows in pixels, and the weights of its dimensions.
NOISE_WINDOW, TEXTURE_WINDOW, BACKGROUND_WINDOW = (3, 3), (9, 9), (21, 21)
CONTRAST_WEIGHT, NOISE_WEIGHT, GRADIENT_WEIGHT, DEPTH_WEIGHT = 2, 10, 2, 60
GRAY_OFFSET = -200.0  # separates gray from color descriptors, so that they never share a word

# What a superpixel's point is.
_UNUSED, _CENTROID, _KEYPOINT = -1, 0, 1


@extractor(side=SIDE)
def extract_salient(pixels: PixelArray, *, segments: int = DEFAULT_SEGMENT_COUNT, rho: float = 0.25) -> Features:
    """Return nine values per salient superpixel: L, a, b at its strongest keypoint, then their minima and maxima.

    Keypoints are blobs of *a*. In a gray image they are blobs of L, and texture and depth replace the color values.

    Args:
        pixels: (height, width, 3) RGB.
        segments: Approximate number of superpixels.
        rho: In a color image, a keypoint is dropped if more than this fraction of its window is black.
    """
    _, lab = prepare_image(pixels)
    segmentation = segment_superpixels(lab, segments)
    lightness, a, _ = cv2.split(lab)
    is_gray = _is_gray(lab[::2, ::2])
    response = compute_blob_response(lightness if is_gray else a)
    if not is_gray:  # in a scan, black is anatomy and not a border
        response[cv2.blur((lightness <= BLACK_LEVEL).astype(np.float32), BLACK_WINDOW) > rho] = 0
    points, minima, maxima = _summarize_superpixels(lab, segmentation, response)
    # All tissue of a scan is informative, and an image without keypoints still needs descriptors.
    use_all = is_gray or not (points[:, 2] == _KEYPOINT).any()
    selected = points[:, 2] >= (_CENTROID if use_all else _KEYPOINT)
    x, y = points[selected, 0], points[selected, 1]
    positions = np.column_stack([(x + 0.5) / lab.shape[1], (y + 0.5) / lab.shape[0]]).astype(np.float32)
    if is_gray:
        return Features(_compute_gray_descriptors(lightness, x, y, positions[:, 1]), positions)
    levels = np.stack([lab[y, x], minima[selected], maxima[selected]], axis=1)
    colors = (levels - np.array([0, LAB_OFFSET, LAB_OFFSET], np.float32)) * LAB_SCALE
    return Features(colors.reshape(-1, 3 * 3), positions)


def compute_blob_response(channel: PixelArray) -> FloatArray:
    """Return the scale-normalized determinant of Hessian of `channel` (height, width) at its local maxima, else 0."""
    response = np.zeros(channel.shape, np.float32)
    smoothed, previous_sigma = channel.astype(np.float32), 0.0
    for sigma in BLOB_SIGMAS:
        increment = np.sqrt(sigma**2 - previous_sigma**2)
        size = 2 * int(KERNEL_RADIUS_IN_SIGMAS * increment + 0.5) + 1
        smoothed, previous_sigma = cv2.GaussianBlur(smoothed, (size, size), increment), sigma
        _accumulate_max_hessian(smoothed, np.float32(sigma**4), response)
    return response * (response >= np.maximum(cv2.dilate(response, None), BLOB_THRESHOLD))


def _is_gray(lab: PixelArray) -> bool:
    is_lit = lab[..., 0] > BLACK_LEVEL
    has_a, has_b = (np.abs(lab[..., channel].astype(np.int16) - LAB_OFFSET) > MAX_GRAY_CHROMA for channel in (1, 2))
    is_chromatic = has_a | has_b
    return bool(
        np.count_nonzero(is_chromatic & is_lit) <= MAX_GRAY_CHROMATIC_FRACTION * np.count_nonzero(is_lit)
        and np.count_nonzero(is_chromatic) < is_chromatic.size / 2
    )


def _compute_gray_descriptors(lightness: PixelArray, x: IntArray, y: IntArray, depth: FloatArray) -> FloatArray:
    image = lightness.astype(np.float32) * LAB_SCALE[0]
    smoothed, background = cv2.blur(image, NOISE_WINDOW), cv2.blur(image, BACKGROUND_WINDOW)
    x_gradient, y_gradient = cv2.Sobel(smoothed, -1, 1, 0), cv2.Sobel(smoothed, -1, 0, 1)
    weighted_maps = [
        (CONTRAST_WEIGHT, smoothed - background),
        (NOISE_WEIGHT, np.abs(image - smoothed)),
        (GRADIENT_WEIGHT, np.abs(x_gradient)),
        (GRADIENT_WEIGHT, np.abs(y_gradient)),
        (GRADIENT_WEIGHT, y_gradient),
    ]
    texture = [weight * cv2.blur(values, TEXTURE_WINDOW)[y, x] for weight, values in weighted_maps]
    return np.column_stack(
        [background[y, x], *texture, np.zeros_like(depth), DEPTH_WEIGHT * depth, np.full_like(depth, GRAY_OFFSET)]
    )


@numba.njit(cache=True, fastmath=True, nogil=True)
def _accumulate_max_hessian(image: FloatArray, scale: np.float32, response: FloatArray) -> None:
    for y in range(1, image.shape[0] - 1):
        above, row, below, output = image[y - 1], image[y], image[y + 1], response[y]
        for x in range(image.shape[1] - 2):
            doubled = row[x + 1] + row[x + 1]
            dxy = (below[x + 2] - below[x] - above[x + 2] + above[x]) * np.float32(0.25)
            determinant = (row[x] + row[x + 2] - doubled) * (above[x + 1] + below[x + 1] - doubled) - dxy * dxy
            output[x + 1] = max(output[x + 1], scale * determinant)


@numba.njit(cache=True, nogil=True)
def _summarize_superpixels(
    lab: PixelArray, segmentation: IntArray, response: FloatArray
) -> tuple[IntArray, PixelArray, PixelArray]:
    """Return each superpixel's (x, y, point type), and its minimum and maximum Lab values."""
    count = segmentation.max() + 1
    points = np.full((count, 3), _UNUSED, np.int32)
    sums = np.zeros((count, 3), np.int32)
    max_responses = np.zeros(count, np.float32)
    minima, maxima = np.full((count, 3), 255, np.uint8), np.zeros((count, 3), np.uint8)
    for y in range(segmentation.shape[0]):
        for x in range(segmentation.shape[1]):
            k = np.uint32(segmentation[y, x])
            for channel in range(3):
                minima[k, channel] = min(minima[k, channel], lab[y, x, channel])
                maxima[k, channel] = max(maxima[k, channel], lab[y, x, channel])
            sums[k, 0] += x
            sums[k, 1] += y
            sums[k, 2] += 1
            if response[y, x] > max_responses[k]:
                max_responses[k] = response[y, x]
                points[k, 0], points[k, 1], points[k, 2] = x, y, _KEYPOINT
    for i in range(count):
        if points[i, 2] == _UNUSED and sums[i, 2]:
            points[i, 0], points[i, 1], points[i, 2] = sums[i, 0] // sums[i, 2], sums[i, 1] // sums[i, 2], _CENTROID
    return points, minima, maxima
