"""Finding the tiles that a cutout of a slide overlaps, by correlating their icons at every shift."""

import numpy as np

from visword.images.previews import ICON_SIDE
from visword.numerics.arrays import FloatArray
from visword.ranking.near_duplicates import build_blur_matrix

_MIN_SIGNIFICANCE = 10.0  # correlation × √overlap, in icon pixels; unrelated tissue reaches about 8
_MIN_CORRELATION = 0.45
_MAX_SHIFT = ICON_SIDE // 2  # beyond this, a neighboring tile has the larger overlap
_MIN_OVERLAP = 12 * 12
_NARROW_SIGMA, _WIDE_SIGMA = 0.6, 1.5
_CHUNK_SIZE = 64  # icons whose transforms stay in the processor's cache
_NOISE_VARIANCE = 0.25  # gray levels squared


def measure_overlaps(cutout: FloatArray, icons: FloatArray) -> FloatArray:
    """Return how certainly each of the tiles' `icons` (n, 32, 32) overlaps the gray `cutout`, which has their scale.

    0 means no overlap, and the value grows with the shared area up to 32 for the same image.
    """
    from scipy import fft

    shape = [max(side, ICON_SIDE) + _MAX_SHIFT for side in cutout.shape]

    def correlate(template: FloatArray, images: FloatArray) -> FloatArray:
        return fft.irfft2(fft.rfft2(images, shape) * fft.rfft2(template, shape).conj(), shape)

    template = _normalize_contrast(cutout)
    energies = correlate(np.square(template), np.ones_like(icons[0]))
    # Both have unit variance where they have detail, so the cutout's energy stands for the tile's too.
    weights = np.where(energies >= _MIN_OVERLAP, 1 / np.sqrt(np.maximum(energies, 1)), 0).astype(np.float32).ravel()

    def measure_chunk(chunk: FloatArray) -> FloatArray:
        significances = correlate(template, _normalize_contrast(chunk)).reshape(len(chunk), -1) * weights
        best, best_weights = significances.max(axis=1), weights[significances.argmax(axis=1)]
        return np.where((best >= _MIN_SIGNIFICANCE) & (best * best_weights >= _MIN_CORRELATION), best, 0)

    return np.concatenate(
        [measure_chunk(icons[start : start + _CHUNK_SIZE]) for start in range(0, len(icons), _CHUNK_SIZE)]
    )


def _normalize_contrast(images: FloatArray) -> FloatArray:
    """Return the band-pass of `images` (..., height, width) with unit variance wherever it has detail."""

    def blur(values: FloatArray, sigma: float) -> FloatArray:
        return build_blur_matrix(sigma, values.shape[-2]) @ values @ build_blur_matrix(sigma, values.shape[-1]).T

    bandpass = blur(images, _NARROW_SIGMA) - blur(images, _WIDE_SIGMA)
    return bandpass / np.sqrt(blur(np.square(bandpass), _WIDE_SIGMA) + _NOISE_VARIANCE)
