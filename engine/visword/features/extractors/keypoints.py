"""RootSIFT and SURF."""

import cv2
import numpy as np

from visword.features.extractor import Features, extractor
from visword.images.pixels import convert_to_gray, resize_longest_side
from visword.numerics.arrays import PixelArray
from visword.runtime.extras import import_extra

SIDE = 320
MIN_SIDE = 32
DEFAULT_KEYPOINT_COUNT = 300
SIFT_CONTRAST_THRESHOLD = 0.01  # mucosa and soft tissue have too little contrast for Lowe's threshold
SIFT_LENGTH = 128
SURF_LENGTH = 64
_PLACEHOLDER_GRAY_SCALE = 64  # gray levels per unit of the placeholder descriptor's norm


@extractor(side=SIDE, keypoints=True)
def extract_sift(pixels: PixelArray, *, points: int = DEFAULT_KEYPOINT_COUNT) -> Features:
    """Return RootSIFT descriptors (Arandjelović and Zisserman 2012) at up to `points` keypoints of RGB `pixels`."""
    gray = resize_longest_side(convert_to_gray(pixels), SIDE, min_side=MIN_SIDE)
    detector = cv2.SIFT_create(points, contrastThreshold=SIFT_CONTRAST_THRESHOLD)
    keypoints, descriptors = detector.detectAndCompute(gray, None)
    if not keypoints:
        return _create_placeholder(gray, SIFT_LENGTH)
    roots = np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))
    return Features(roots, np.array([keypoint.pt for keypoint in keypoints]) / gray.shape[::-1])


@extractor(side=SIDE, keypoints=True)
def extract_surf(pixels: PixelArray, *, points: int = DEFAULT_KEYPOINT_COUNT) -> Features:
    """Return SURF descriptors (Bay et al. 2008) at up to `points` keypoints of RGB `pixels`."""
    surf = import_extra("mahotas.features.surf", "surf")
    gray = resize_longest_side(convert_to_gray(pixels), SIDE, min_side=MIN_SIDE)
    rows = surf.surf(gray, max_points=points)  # y, x, scale, score, Laplacian, angle, descriptor
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows):
        return _create_placeholder(gray, SURF_LENGTH)
    return Features(rows[:, -SURF_LENGTH:], rows[:, 1::-1] / gray.shape[::-1])


def _create_placeholder(gray: PixelArray, length: int) -> Features:
    """Return one descriptor of `length` for an image without keypoints, so that it can still be retrieved."""
    value = -(1 + gray.mean() / _PLACEHOLDER_GRAY_SCALE) / length**0.5
    return Features(np.full((1, length), value), np.full((1, 2), 0.5))
