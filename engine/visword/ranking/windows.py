"""Adaptive local windows: two images of any sizes, divided into the same grid without resampling."""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from visword.errors import InputError
from visword.images.decoding import ImageSource, decode_image
from visword.images.pixels import convert_to_gray
from visword.numerics import histograms
from visword.numerics.arrays import FloatArray, PixelArray

MEASURES = {
    "cosine": histograms.compute_cosine,
    "intersection": histograms.compute_intersection,
    "bhattacharyya": histograms.compute_bhattacharyya,
}
DEFAULT_GRID = 5
MAX_GRID = 64
GRAY_LEVELS = 256
MIN_WINDOW_SIDE = 16  # as many pixels as histogram bins
_DECIMALS = 6


@dataclass
class Comparison:
    """By measure, the similarity of each pair of `windows` (grid, grid), and the `overall` one of the whole images."""

    windows: dict[str, FloatArray]
    overall: dict[str, float]

    def to_json(self) -> dict[str, dict[str, float]]:
        """Return each measure's mean over the windows, and its value for the whole images."""
        return {
            "local": {name: round(float(values.mean()), _DECIMALS) for name, values in self.windows.items()},
            "global": {name: round(value, _DECIMALS) for name, value in self.overall.items()},
        }


def compare(a: ImageSource, b: ImageSource, *, grid: int | None = None) -> Comparison:
    """Compare the gray histograms of two images, per window and globally.

    Args:
        a: A path, a file's bytes, or an array (height, width[, channels]).
        b: The other image, of any size.
        grid: Windows per side. By default 5, or fewer if a window would be under 16 pixels wide.
    """
    images = [convert_to_gray(decode_image(source).pixels) for source in (a, b)]
    max_grid = min(MAX_GRID, *images[0].shape, *images[1].shape)
    if grid is not None and not 1 <= grid <= max_grid:
        raise InputError(f"grid must be in [1, {max_grid}] for these images, got {grid}")
    counts = [compute_window_histograms(image, grid or choose_grid(*images)) for image in images]
    local_histograms = [histograms.l1_normalize(image_counts) for image_counts in counts]
    global_histograms = [histograms.l1_normalize(image_counts.sum((0, 1))) for image_counts in counts]
    return Comparison(
        {name: measure(*local_histograms) for name, measure in MEASURES.items()},
        {name: float(measure(*global_histograms)) for name, measure in MEASURES.items()},
    )


def choose_grid(*images: PixelArray) -> int:
    """Return the default number of windows per side for gray `images`."""
    return max(1, min(DEFAULT_GRID, min(min(image.shape) for image in images) // MIN_WINDOW_SIDE))


def compute_window_histograms(gray: PixelArray, grid: int) -> FloatArray:
    """Return the pixel counts (`grid`, `grid`, 256) of `gray`. Edges are rounded, so `grid` need not divide a side."""
    row_edges, column_edges = (np.rint(np.linspace(0, side, grid + 1)).astype(int) for side in gray.shape)
    return np.array(
        [
            cv2.calcHist([gray[top:bottom, left:right]], [0], None, [GRAY_LEVELS], [0, GRAY_LEVELS])
            for top, bottom in itertools.pairwise(row_edges)
            for left, right in itertools.pairwise(column_edges)
        ]
    ).reshape(grid, grid, GRAY_LEVELS)
