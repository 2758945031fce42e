"""Relevance feedback: one query vector from positive and negative examples."""

import numpy as np

from visword.numerics.arrays import FloatArray
from visword.numerics.vectors import l2_normalize

RIDGE_PENALTY = 1.0
NEGATIVE_TARGET = -0.5


def combine_examples(positives: FloatArray, negatives: FloatArray) -> FloatArray:
    """Return the unit vector (d,) that scores `positives` (m, d) high and `negatives` (n, d) low, by ridge regression.

    Unlike Rocchio's mean, it counts near-duplicates once, and removes what both sets have in common.
    """
    if len(positives) == 1 and not len(negatives):
        return positives[0]
    examples = np.vstack([positives, negatives])
    targets = np.repeat([1, NEGATIVE_TARGET], [len(positives), len(negatives)])
    kernel = examples @ examples.T + RIDGE_PENALTY * np.eye(len(examples))
    return l2_normalize(np.linalg.solve(kernel, targets) @ examples)
