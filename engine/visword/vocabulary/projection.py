"""PCA projection of global descriptors to int8 codes."""

from dataclasses import dataclass

import numpy as np

from visword.numerics.arrays import FloatArray, IntArray
from visword.numerics.vectors import EPSILON, compute_principal_axes

CODE_LENGTH = 256
_INT8_MAX = 127


@dataclass
class Projection:
    """A linear map to codes whose cosine approximates that of the centered global descriptors."""

    mean: FloatArray  # (blocks × d,)
    axes: FloatArray  # (blocks × d, code_length)

    def encode(self, descriptors: FloatArray) -> IntArray:
        """Return the int8 codes (n, code_length) of `descriptors` (n, blocks, d)."""
        return quantize_to_int8((descriptors.reshape(len(descriptors), -1) - self.mean) @ self.axes)


def train_projection(descriptors: FloatArray, seed: int) -> Projection:
    """Fit a projection to global `descriptors` (n, blocks, d). `seed` determines its random rotation."""
    count = len(descriptors)
    mean = descriptors.mean(axis=0) * np.float32(count / (count + 1))  # shrunk, so that a single image is not zeroed
    centered = descriptors - mean
    # Block variances differ widely. Rescale each centered block to the norm that the extractor gave it.
    norms, centered_norms = (np.sqrt(np.einsum("nbd,nbd->b", array, array)) for array in (descriptors, centered))
    scale = np.repeat(norms / np.maximum(centered_norms, EPSILON), descriptors.shape[2])
    rows = centered.reshape(count, -1)
    rows *= scale
    code_length = min(CODE_LENGTH, rows.shape[1])
    axes = compute_principal_axes(rows, code_length)
    rng = np.random.default_rng(seed)
    if missing_rank := code_length - axes.shape[1]:
        # A small sample has low rank. A random projection of its null space keeps later images distinguishable.
        noise = rng.standard_normal((rows.shape[1], missing_rank), np.float32) / np.float32(np.sqrt(missing_rank))
        axes = np.hstack([axes, noise - axes @ (axes.T @ noise)])
    rotation = np.linalg.qr(rng.standard_normal((code_length, code_length)))[0]  # equalizes variance before rounding
    return Projection(mean.ravel(), (scale[:, None] * axes @ rotation).astype(np.float32))


def quantize_to_int8(vectors: FloatArray) -> IntArray:
    """Scale each row of `vectors` (n, d) to the int8 range, and round it. Only its direction is preserved."""
    scale = _INT8_MAX / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), EPSILON)
    return np.rint(vectors * scale).astype(np.int8)
