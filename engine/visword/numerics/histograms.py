"""Similarities between L1-normalized histograms `a` and `b` (..., bins). Each is in [0, 1] and broadcasts."""

from collections.abc import Callable

import numpy as np

from visword.numerics.arrays import FloatArray
from visword.numerics.vectors import EPSILON, l2_normalize

HistogramSimilarity = Callable[[FloatArray, FloatArray], FloatArray]


def l1_normalize(counts: FloatArray) -> FloatArray:
    """Scale the non-negative `counts` (..., bins) to sum to 1. An empty histogram stays zero."""
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), EPSILON)


def compute_cosine(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return the cosine similarity of `a` and `b`."""
    return (l2_normalize(a) * l2_normalize(b)).sum(axis=-1)


def compute_l1_similarity(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return 1 − ½ Σ |a − b|."""
    return 1 - np.abs(a - b).sum(axis=-1) / 2


def compute_l2_similarity(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return 1 − √(½ Σ (a − b)²)."""
    return 1 - np.sqrt(np.square(a - b).sum(axis=-1) / 2)


def compute_chi2_similarity(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return 1 minus the χ² distance, ½ Σ (a − b)² / (a + b)."""
    return (2 * a * b / np.maximum(a + b, EPSILON)).sum(axis=-1)


def compute_intersection(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return the histogram intersection, Σ min(a, b)."""
    return np.minimum(a, b).sum(axis=-1)


def compute_bhattacharyya(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return the Bhattacharyya coefficient, Σ √(a b)."""
    return np.sqrt(a * b).sum(axis=-1)
