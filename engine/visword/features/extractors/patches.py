"""Dense raw patches, after Avni et al. 2009. The preset adds PCA and the position."""

import functools

import cv2
import numpy as np

from visword.errors import InputError
from visword.features.extractor import Features, extractor
from visword.images.pixels import convert_to_gray, resize_image
from visword.numerics.arrays import FloatArray, IntArray, PixelArray

SIDE = 64
STD_OFFSET = 0.02  # keeps normalization from amplifying the noise of uniform patches


@extractor(side=SIDE)
def extract_patches(pixels: PixelArray, *, size: int = 9, step: int = 3) -> Features:
    """Return standardized gray patches of `size` × `size`, every `step` pixels, of `pixels` resized to 64 × 64.

    A descriptor has size² + 1 values, the last being the patch's mean times `size`.
    """
    if not 2 <= size <= SIDE:
        raise InputError(f"the patches extractor's size must be in [2, {SIDE}], got {size}")
    if step < 1:
        raise InputError(f"the patches extractor's step must be >= 1, got {step}")
    gray = resize_image(convert_to_gray(pixels), SIDE, SIDE) / np.float32(255)
    pixel_indices, center_indices, positions = _compute_patch_indices(size, step)
    mean, mean_square = (cv2.blur(image, (size, size)).take(center_indices) for image in (gray, gray * gray))
    descriptors = gray.take(pixel_indices)
    descriptors -= mean
    descriptors /= np.sqrt(np.maximum(mean_square - mean * mean, 0)) + STD_OFFSET
    descriptors[:, -1:] = mean * size
    return Features(descriptors, positions)


@functools.cache
def _compute_patch_indices(size: int, step: int) -> tuple[IntArray, IntArray, FloatArray]:
    """Return each patch's flat pixel indices plus one spare column, the index of its center, and its position."""
    indices = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
    windows = np.lib.stride_tricks.sliding_window_view(indices, (size, size))[::step, ::step]
    centers = windows[:, :, size // 2, size // 2].reshape(-1, 1)
    positions = (np.hstack([centers % SIDE, centers // SIDE]) + 0.5) / SIDE
    return np.hstack([windows.reshape(len(centers), -1), centers]), centers, positions
