"""Near-duplicate verification on icons: resized, cropped, mirrored or rotated copies."""

import functools

import numpy as np

from visword.images.previews import ICON_SIDE
from visword.numerics.arrays import FloatArray
from visword.numerics.vectors import l2_normalize, select_top_k
from visword.vocabulary.perceptual_hash import generate_orientations

DUPLICATE_THRESHOLD = 0.8
IDENTICAL_THRESHOLD = 0.995  # alignment cannot improve on this similarity
MIN_UNALIGNED_SIMILARITY = 0.4  # to attempt alignment of whole icons
MIN_CROP_CORRELATION = 0.8  # to attempt alignment of a crop
MAX_WHOLE_ALIGNMENTS = 3
MAX_CROP_ALIGNMENTS = 6
TIE_BREAK_WEIGHT = 0.01  # of the cosine, which separates duplicates that differ only in color

_NARROW_SIGMA, _WIDE_SIGMA = 0.7, 2.0  # icon pixels
_NOISE_FLOOR = 0.01  # gray levels
_CROP_GRID = 8  # cells per side at which crops are searched
_CROP_EXTENTS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5)
_CROP_OFFSETS_PER_SIDE = 12
_ECC_MAX_ITERATIONS, _ECC_TOLERANCE = 10, 1e-3


def compute_bandpass_descriptors(icons: FloatArray) -> FloatArray:
    """Return the contrast-normalized difference of Gaussians of `icons` (n, 32, 32), as unit vectors (n, 1024).

    Similar images share their shading and borders, so a raw correlation would classify them all as duplicates.
    """
    narrow, wide = build_blur_matrix(_NARROW_SIGMA), build_blur_matrix(_WIDE_SIGMA)
    bandpass = narrow @ icons @ narrow.T - wide @ icons @ wide.T
    bandpass[np.abs(bandpass) < _NOISE_FLOOR] = 0  # keeps the descriptor of a blank image zero
    return l2_normalize((bandpass / (wide @ np.abs(bandpass) @ wide.T + 1)).reshape(len(icons), -1))


def compute_aligned_similarity(query: FloatArray, icons: FloatArray) -> FloatArray:
    """Return the band-pass cosine (n,) of `query` (1, 32, 32) with `icons` (n, 32, 32) after affine alignment."""
    orientations = generate_orientations(query)
    query_descriptors = compute_bandpass_descriptors(orientations)
    unaligned = compute_bandpass_descriptors(icons) @ query_descriptors.T
    similarities = unaligned.max(axis=1)
    if similarities.max() > IDENTICAL_THRESHOLD or not query_descriptors.any():
        return similarities
    identity = np.eye(2, 3, dtype=np.float32)
    attempts = [
        (row, unaligned[row].argmax(), identity)
        for row in select_top_k(similarities, MAX_WHOLE_ALIGNMENTS)
        if similarities[row] > MIN_UNALIGNED_SIMILARITY
    ]
    correlations, crop_warps = _find_best_crops(query, icons)
    attempts += [
        (row, 0, crop_warps[row])
        for row in select_top_k(correlations, MAX_CROP_ALIGNMENTS)
        if correlations[row] > MIN_CROP_CORRELATION
    ]
    for row, orientation, initial_warp in attempts:
        if (aligned := _align_icon(icons[row], orientations[orientation], initial_warp)) is not None:
            similarity = compute_bandpass_descriptors(aligned[None])[0] @ query_descriptors[orientation]
            similarities[row] = max(similarities[row], similarity)
    return similarities


def boost_duplicates(scores: FloatArray, aligned_similarities: FloatArray) -> FloatArray:
    """Raise the `scores` (n,) of near-duplicates above all others, in the order of `aligned_similarities` (n,)."""
    is_duplicate = aligned_similarities >= DUPLICATE_THRESHOLD
    best_other_score = scores[~is_duplicate].max(initial=0)
    minimum = DUPLICATE_THRESHOLD * (1 - TIE_BREAK_WEIGHT)
    confidence = ((1 - TIE_BREAK_WEIGHT) * aligned_similarities + TIE_BREAK_WEIGHT * scores - minimum) / (1 - minimum)
    return np.where(is_duplicate, best_other_score + (1 - best_other_score) * confidence.clip(0, 1), scores)


def _align_icon(icon: FloatArray, template: FloatArray, initial_warp: FloatArray) -> FloatArray | None:
    """Return `icon` warped onto `template` by ECC maximization from `initial_warp`, or None without convergence."""
    import cv2

    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, _ECC_MAX_ITERATIONS, _ECC_TOLERANCE)
    try:
        _, warp = cv2.findTransformECC(template, icon, initial_warp.copy(), cv2.MOTION_AFFINE, criteria, None, 1)
    except cv2.error:
        return None
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(icon, warp, (ICON_SIDE, ICON_SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _find_best_crops(query: FloatArray, icons: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the best correlation of `query` with a window of each icon, and that window as an affine map (2, 3)."""
    intervals, pooling = _build_crop_intervals()
    query_cells = (pooling[:_CROP_GRID] @ query @ pooling[:_CROP_GRID].T).ravel()
    cells = (pooling @ icons @ pooling.T).reshape(len(icons), len(intervals), _CROP_GRID, len(intervals), _CROP_GRID)
    cells = cells.swapaxes(2, 3).reshape(len(icons), len(intervals) ** 2, -1)
    template = np.column_stack([l2_normalize(query_cells - query_cells.mean()), np.ones_like(query_cells)])
    products, sums = np.moveaxis(cells @ template, -1, 0)
    variation = np.einsum("nwc,nwc->nw", cells, cells) - sums**2 / query_cells.size
    correlations = products / np.sqrt(np.maximum(variation, query_cells.size))
    warps = np.zeros((len(icons), 2, 3), np.float32)
    for axis, best_intervals in zip((1, 0), np.divmod(correlations.argmax(axis=1), len(intervals)), strict=True):
        start, extent = intervals[best_intervals].T
        warps[:, axis, axis], warps[:, axis, 2] = extent, start * ICON_SIDE + extent / 2 - 0.5
    return correlations.max(axis=1), warps


@functools.cache
def _build_crop_intervals() -> tuple[FloatArray, FloatArray]:
    """Return the (start, extent) intervals of a side, the whole side first, and the matrix that pools each to cells."""
    intervals = np.array(
        [
            (start, extent)
            for extent in _CROP_EXTENTS
            for start in np.linspace(0, 1 - extent, round((1 - extent) * _CROP_OFFSETS_PER_SIDE) + 1)
        ]
    )
    edges = (intervals[:, :1] + intervals[:, 1:] * np.linspace(0, 1, _CROP_GRID + 1)) * ICON_SIDE
    overlaps = np.diff((edges[..., None] - np.arange(ICON_SIDE)).clip(0, 1), axis=1).reshape(-1, ICON_SIDE)
    return intervals, (overlaps / overlaps.sum(axis=1, keepdims=True)).astype(np.float32)


@functools.cache
def build_blur_matrix(sigma: float, length: int = ICON_SIDE) -> FloatArray:
    """Return the matrix that blurs an axis of `length` pixels by a Gaussian of `sigma`."""
    weights = np.exp(-0.5 * np.square(np.subtract.outer(np.arange(length), np.arange(length)) / sigma))
    weights[weights < 1e-6] = 0  # avoids slow denormal arithmetic
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
