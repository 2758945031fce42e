"""Kernel ridge regression on each query's neighbors. It counts a cluster of near-duplicates about once."""

import numpy as np

from visword.annotation.methods.base import Method, Parameters
from visword.annotation.neighbors import Neighbors
from visword.numerics.arrays import FloatArray

KERNEL_GAMMA = 2.5  # the kernel is exp(−γ (1 − cosine))
PENALTY = 0.2
_MAX_GRAM_ELEMENTS = 60_000_000


def _score_labels(neighbors: Neighbors, _: Parameters) -> FloatArray:
    pool, indices = neighbors.pool_vectors, neighbors.indices
    weights = np.zeros(indices.shape, np.float32)
    # With many queries, one Gram matrix of the pool is cheaper than one per query.
    gram = pool @ pool.T if len(pool) ** 2 < min(indices.size * indices.shape[1], _MAX_GRAM_ELEMENTS) else None
    for query, distances in enumerate(neighbors.compute_distances()):
        is_valid = neighbors.is_valid[query]
        rows = indices[query, is_valid]
        cosines = pool[rows] @ pool[rows].T if gram is None else gram[np.ix_(rows, rows)]
        kernel = np.exp(KERNEL_GAMMA * (cosines - 1)) + PENALTY * np.eye(len(rows), dtype=np.float32)
        weights[query, is_valid] = np.linalg.solve(kernel, np.exp(-KERNEL_GAMMA * distances[is_valid]))
    return neighbors.sum_by_label(weights)


RIDGE = Method(_score_labels)
