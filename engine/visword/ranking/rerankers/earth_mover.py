"""Re-ranking by the earth mover's distance (EMD) between word histograms."""

import cv2
import numpy as np

from visword.numerics.arrays import FloatArray
from visword.numerics.histograms import l1_normalize
from visword.numerics.vectors import compute_rms_radius, compute_squared_distances, select_top_k
from visword.ranking.batch import Batch
from visword.ranking.rerankers.histogram import average_over_channels

MAX_WORDS_PER_HISTOGRAM = 40


def score_earth_mover(query: Batch, candidates: Batch) -> FloatArray:
    """Return exp(−EMD / codebook radius) between the most frequent words of `query` and of each of `candidates`.

    The ground distance is the Euclidean distance between centroids.
    """
    return average_over_channels(query, candidates, _compare_histograms)


def _compare_histograms(centroids: FloatArray, query: FloatArray, candidates: FloatArray) -> FloatArray:
    def truncate_histogram(histogram: FloatArray) -> tuple[FloatArray, FloatArray]:
        words = select_top_k(histogram, MAX_WORDS_PER_HISTOGRAM)
        return centroids[words].astype(np.float64), l1_normalize(histogram[words] + np.float32(1e-9))[:, None]

    sources, supply = truncate_histogram(query)
    distances = [
        cv2.EMD(supply, demand, cv2.DIST_USER, np.sqrt(compute_squared_distances(sources, sinks)).astype(np.float32))[0]
        for sinks, demand in map(truncate_histogram, candidates)
    ]
    return np.exp(-np.array(distances) / compute_rms_radius(centroids))
