"""Visual words for local descriptors: the nearest k-means centroid."""

import functools
from dataclasses import dataclass

import numpy as np

from visword.features.extractor import Features
from visword.metadata.recipe import Channel
from visword.numerics.arrays import FloatArray, IntArray, NumericArray
from visword.numerics.vectors import compute_principal_axes, train_centroids

MIN_DESCRIPTORS_PER_WORD = 8  # with fewer, the images of a tiny collection would share no words
_UNIFORM_INVERSE_STD = np.sqrt(12)  # of a position that is uniform on [0, 1]


@dataclass
class Codebook:
    """The visual words of one channel.

    Attributes:
        centroids: (words, k).
        axes: (d + 2, k) map from a descriptor and its position to the space of `centroids`. Empty for the identity.
        idf: (words,) in the training sample. It fixes the norm by which stored term frequencies are divided.
    """

    centroids: FloatArray
    axes: FloatArray
    idf: FloatArray

    def project_descriptors(self, features: Features) -> FloatArray:
        """Return the local descriptors of `features` in the space of the centroids, (n, k)."""
        return (
            np.hstack([features.descriptors, features.positions]) @ self.axes
            if self.axes.size
            else features.descriptors
        )

    def drop_position(self, vectors: FloatArray) -> FloatArray:
        """Return `vectors` (n, k), in the space of the centroids, without the dimensions that encode position."""
        return vectors[:, :-2] if self.axes.size else vectors

    def assign_words(self, features: Features) -> IntArray:
        """Return the index of the nearest centroid for each local descriptor of `features`."""
        if not len(features.descriptors):
            return np.empty(0, np.intp)
        mean, matrix = self._assignment_matrix
        projected = self.project_descriptors(features)
        homogeneous = np.ones((len(projected), len(matrix)), np.float32)
        np.subtract(projected, mean, out=homogeneous[:, :-1])
        return (homogeneous @ matrix).argmax(axis=1)

    @functools.cached_property
    def _assignment_matrix(self) -> tuple[FloatArray, FloatArray]:
        # The nearest centroid c maximizes x·c − |c|²/2, which is one matrix product in homogeneous coordinates.
        mean = self.centroids.mean(axis=0)
        centered = self.centroids - mean
        return mean, np.vstack([centered.T, -0.5 * np.square(centered).sum(axis=1)])


def train_codebook(sample: list[Features], channel: Channel, seed: int) -> Codebook:
    """Fit the codebook of `channel` to the local descriptors of `sample` by k-means with `seed`. Its `idf` is empty."""
    descriptors = np.concatenate([features.descriptors for features in sample if len(features.descriptors)])
    positions = np.concatenate([features.positions for features in sample])
    codebook = Codebook(np.empty(0), np.empty((0, 0), np.float32), np.empty(0, np.float32))
    if channel.pca or channel.position:
        length = descriptors.shape[1]
        axes = compute_principal_axes(descriptors - descriptors.mean(0), channel.pca) if channel.pca else np.eye(length)
        codebook.axes = np.zeros((length + 2, axes.shape[1] + 2), np.float32)
        codebook.axes[:length, :-2] = axes
        descriptor_std = np.sqrt((descriptors @ axes).var(axis=0).mean()) if axes.size else 1
        codebook.axes[length:, -2:] = np.eye(2) * channel.position * descriptor_std * _UNIFORM_INVERSE_STD
    projected = codebook.project_descriptors(Features(descriptors, positions))
    word_count = min(channel.words, max(1, len(projected) // MIN_DESCRIPTORS_PER_WORD))
    codebook.centroids = train_centroids(projected, word_count, seed)
    return codebook


def compute_idf(document_frequencies: NumericArray, image_count: int) -> FloatArray:
    """Return log(1 + N / (1 + df)) for `document_frequencies` (words,) among N = `image_count` images.

    It approaches log(N / df) for rare words, and stays positive for common words and in tiny collections.
    """
    return np.log1p(max(image_count, 1) / (1 + document_frequencies)).astype(np.float32)
