"""k nearest neighbors, weighted by inverse squared distance."""

import numpy as np

from visword.annotation.methods.base import Method, Parameters
from visword.annotation.neighbors import Neighbors
from visword.numerics.arrays import FloatArray
from visword.numerics.vectors import select_top_k

KNN_NEIGHBOR_COUNT = 15
DISTANCE_OFFSET = 0.05  # bounds the weight of an exact duplicate


def compute_knn_weights(distances: FloatArray) -> FloatArray:
    """Return weights for the smallest of `distances` (..., m), which sum to 1 along the last axis."""
    weights = np.zeros_like(distances)
    nearest = select_top_k(-distances, KNN_NEIGHBOR_COUNT)
    np.put_along_axis(weights, nearest, 1 / (np.take_along_axis(distances, nearest, -1) + DISTANCE_OFFSET) ** 2, -1)
    return weights / weights.sum(axis=-1, keepdims=True)


def _score_labels(neighbors: Neighbors, _: Parameters) -> FloatArray:
    return neighbors.sum_by_label(compute_knn_weights(neighbors.compute_distances()))


KNN = Method(_score_labels)
