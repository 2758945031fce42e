"""Joint equal contribution (Makadia et al. 2008): block distances scaled to [0, 1], and greedy label transfer."""

import numpy as np

from visword.annotation.methods.base import Method, Parameters
from visword.annotation.neighbors import Neighbors
from visword.numerics.arrays import BoolArray, FloatArray
from visword.numerics.vectors import select_top_k

JEC_NEIGHBOR_COUNT = 5
# The transfer order as scores: the nearest image's labels in [0.75, 1], and the others in [0, 0.5].
MIN_NEAREST_SCORE = 0.75
MAX_OTHER_SCORE = 0.5


def _fit_scales(neighbors: Neighbors, _: BoolArray) -> Parameters:
    return {"scale": 1 / np.maximum(neighbors.block_distances.max(axis=(0, 1)), 1e-6)}


def _score_labels(neighbors: Neighbors, parameters: Parameters) -> FloatArray:
    """Rank the nearest image's labels by frequency, then the next images' labels by local frequency × co-occurrence.

    Co-occurrence with the nearest image's labels is counted among the query's neighbors.
    """
    scores = np.zeros((neighbors.query_count, neighbors.label_count))
    nearest_scores = MIN_NEAREST_SCORE + (1 - MIN_NEAREST_SCORE) * neighbors.label_frequencies
    for query, order in enumerate(select_top_k(-neighbors.compute_distances(parameters["scale"]), JEC_NEIGHBOR_COUNT)):
        labels = neighbors.pool_labels[neighbors.indices[query]] & neighbors.is_valid[query, :, None]
        nearest_labels = labels[order[0]]
        co_occurrences = labels[:, nearest_labels].sum(axis=1) @ labels
        priorities = labels[order[1:]].sum(axis=0) * (1 + co_occurrences)
        scores[query] = np.where(
            nearest_labels, nearest_scores, MAX_OTHER_SCORE * priorities / max(priorities.max(), 1)
        )
    return scores


JEC = Method(_score_labels, _fit_scales)
