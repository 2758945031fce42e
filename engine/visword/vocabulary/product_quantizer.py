"""Visual words for the code of a global descriptor."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from visword.numerics.arrays import FloatArray, IntArray, NumericArray
from visword.numerics.vectors import l2_normalize, select_top_k, train_centroids

SUBVECTOR_LENGTH = 64
MIN_CENTROIDS = 256  # per subvector, if there are as many images
MAX_CENTROIDS = 4096
IMAGES_PER_CENTROID = 4
QUANTIZER_TRAINING_IMAGES = MAX_CENTROIDS * IMAGES_PER_CENTROID
KMEANS_ITERATIONS = 4


@dataclass
class ProductQuantizer:
    """A product quantizer with multiple assignment.

    A code is split into subvectors, and each is assigned to its nearest unit-norm centroids. Their quantization errors
    are independent, so neighbors are found with a quarter of the postings that quantizing whole codes would need.
    """

    centroids: FloatArray  # (centroid_count, code_length), the subvectors' centroids side by side

    @property
    def word_count(self) -> int:
        """The number of centroids of all subvectors."""
        return len(self.centroids) * len(self._transposed_centroids)

    def assign_words(self, codes: FloatArray, count: int) -> tuple[IntArray, FloatArray]:
        """Return up to `count` words for each of `codes` (n, code_length), and their L2-normalized weights.

        A word's weight is the square root of its similarity margin over the nearest unassigned centroid.
        """
        words, weights = [], []
        count //= len(self._transposed_centroids)
        for index, (subvectors, centroids) in enumerate(
            zip(split_subvectors(codes), self._transposed_centroids, strict=True)
        ):
            similarities = subvectors @ centroids
            nearest = select_top_k(similarities, count + 1)
            top_similarities = np.take_along_axis(similarities, nearest, axis=1)
            baseline = top_similarities[:, -1:] if nearest.shape[1] > count else -1
            words.append(nearest[:, :count] + index * len(self.centroids))
            weights.append(np.sqrt((top_similarities[:, :count] - baseline).clip(1e-6)))
        return np.hstack(words), l2_normalize(np.hstack(weights))

    @functools.cached_property
    def _transposed_centroids(self) -> list[FloatArray]:
        return [np.ascontiguousarray(centroids.T) for centroids in split_subvectors(self.centroids)]


def train_quantizer(codes: IntArray, seed: int) -> ProductQuantizer:
    """Fit a quantizer to `codes` (n, code_length) by k-means with `seed`."""
    count = min(MAX_CENTROIDS, max(len(codes) // IMAGES_PER_CENTROID, min(len(codes), MIN_CENTROIDS)))
    codebooks = [
        l2_normalize(train_centroids(l2_normalize(subvectors), count, seed, iterations=KMEANS_ITERATIONS))
        for subvectors in split_subvectors(codes)
    ]
    return ProductQuantizer(np.hstack([centroids[: min(map(len, codebooks))] for centroids in codebooks]))


def split_subvectors(vectors: NumericArray) -> list[NumericArray]:
    """Split the columns of `vectors` (n, d) evenly into subvectors of up to `SUBVECTOR_LENGTH` dimensions."""
    return np.array_split(vectors, math.ceil(vectors.shape[1] / SUBVECTOR_LENGTH), axis=1)
