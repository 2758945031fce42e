"""Re-ranking by the image distortion model (Keysers et al.)."""

import itertools

import cv2
import numpy as np

from visword.numerics.arrays import FloatArray
from visword.ranking.batch import Batch
from visword.vocabulary.perceptual_hash import decode_icons

WARP_RANGE = 2  # icon pixels


def score_image_distortion(query: Batch, candidates: Batch) -> FloatArray:
    """Return 1 / (1 + mean cost) of matching the icon of `query` to that of each of `candidates`.

    A pixel's cost is the least squared difference of 3 × 3 Sobel gradients over displacements up to `WARP_RANGE`.
    """
    query_gradients = _compute_gradients(query)
    padded = np.pad(_compute_gradients(candidates), [(0, 0)] * 2 + [(WARP_RANGE, WARP_RANGE)] * 2, "edge")
    side = query_gradients.shape[-1]
    min_costs = np.inf
    for y, x in itertools.product(range(2 * WARP_RANGE + 1), repeat=2):
        costs = np.square(padded[..., y : y + side, x : x + side] - query_gradients).sum(axis=1)
        costs = costs[:, :-2] + costs[:, 1:-1] + costs[:, 2:]
        min_costs = np.minimum(min_costs, costs[..., :-2] + costs[..., 1:-1] + costs[..., 2:])
    return 1 / (1 + np.mean(min_costs, axis=(1, 2)))


def _compute_gradients(batch: Batch) -> FloatArray:
    icons = decode_icons(*(entry.description.icon for entry in batch.entries)) / 255
    return np.array([[cv2.Sobel(icon, -1, 1, 0), cv2.Sobel(icon, -1, 0, 1)] for icon in icons])
