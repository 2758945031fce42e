"""Local binary patterns (Ojala et al. 2002): texture descriptors that are invariant to brightness."""

import cv2
import numba
import numpy as np

from visword.errors import InputError
from visword.features.extractor import Features, compute_grid_positions, extractor
from visword.images.pixels import convert_to_gray, resize_image
from visword.numerics.arrays import PixelArray

SIDE = 128
MAX_GRID = 32
BIN_COUNT = 59  # one for each of the 58 patterns with at most two transitions, and one for all others

_CODES = np.arange(256, dtype=np.uint8)
_IS_UNIFORM = np.bitwise_count(_CODES ^ (_CODES >> 1 | _CODES << 7)) <= 2
_UNIFORM_BINS = np.where(_IS_UNIFORM, np.cumsum(_IS_UNIFORM) - 1, BIN_COUNT - 1).astype(np.uint8)
ROTATION_INVARIANT_BINS = np.where(_IS_UNIFORM, np.bitwise_count(_CODES), 9).astype(np.uint8)
# Bilinear interpolation of a diagonal sample weighs the corner pixel 0.5 and each adjacent one 0.207, or 70 : 29.
_CORNER_WEIGHT = 70
_SIDE_WEIGHT = 29


@extractor(side=SIDE)
def extract_lbp(pixels: PixelArray, *, grid: int = 8) -> Features:
    """Return the square root of the uniform-pattern histogram (59 bins) of `grid` × `grid` cells of RGB `pixels`."""
    if not 1 <= grid <= MAX_GRID:
        raise InputError(f"the lbp extractor's grid must be in [1, {MAX_GRID}], got {grid}")
    cells = np.arange(SIDE) * grid // SIDE
    codes = compute_lbp_codes(resize_image(convert_to_gray(pixels), SIDE, SIDE))
    bins = (cells[:, None] * grid + cells) * BIN_COUNT + cv2.LUT(codes, _UNIFORM_BINS)
    counts = np.bincount(bins.ravel(), minlength=grid * grid * BIN_COUNT).reshape(-1, BIN_COUNT).astype(np.float32)
    return Features(np.sqrt(counts / counts.sum(axis=1, keepdims=True)), compute_grid_positions(grid, grid))


def compute_lbp_codes(gray: PixelArray) -> PixelArray:
    """Return the code of each pixel of `gray` (height, width): a bit per sample at radius 1 that is no darker."""
    return _compute_padded_codes(cv2.copyMakeBorder(gray, 1, 1, 1, 1, cv2.BORDER_REPLICATE))


@numba.njit(cache=True, nogil=True)
def _compute_padded_codes(padded: PixelArray) -> PixelArray:
    codes = np.empty((padded.shape[0] - 2, padded.shape[1] - 2), np.uint8)
    for y in range(codes.shape[0]):
        above, row, below = padded[y], padded[y + 1], padded[y + 2]
        for x in range(codes.shape[1]):
            center = np.int32(row[x + 1])
            east, west = row[x + 2] - center, row[x] - center
            north, south = above[x + 1] - center, below[x + 1] - center
            codes[y, x] = (
                (east >= 0)
                | (_CORNER_WEIGHT * (above[x + 2] - center) + _SIDE_WEIGHT * (east + north) >= 0) << 1
                | (north >= 0) << 2
                | (_CORNER_WEIGHT * (above[x] - center) + _SIDE_WEIGHT * (west + north) >= 0) << 3
                | (west >= 0) << 4
                | (_CORNER_WEIGHT * (below[x] - center) + _SIDE_WEIGHT * (west + south) >= 0) << 5
                | (south >= 0) << 6
                | (_CORNER_WEIGHT * (below[x + 2] - center) + _SIDE_WEIGHT * (east + south) >= 0) << 7
            )
    return codes
