"""Calibration of methods' scores by one logistic regression for all labels, so that it holds when labels change."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visword.annotation.neighbors import Neighbors
from visword.numerics.arrays import BoolArray, FloatArray, IntArray
from visword.numerics.classification import sigmoid, softmax

MIN_GROUPS = 20  # with fewer, cross-validation can neither select methods nor calibrate them
MIN_LABEL_FREQUENCY = 1e-6
PRIOR_SLOPE = 7.0  # from score to logit, about as fitted on collections with many groups
PRIOR_STRENGTH_PER_REDUNDANT_IMAGE = 0.3
L2_PENALTY = 0.05
RARITY_SCALE = 5  # brings −log(frequency) to about [0, 1]
_MAX_PAIRS = 100_000
_MASKED_LOGIT = -1e9
_MAX_LOGIT = 300  # keeps `exp` finite
_LBFGS_OPTIONS = {"maxiter": 100, "ftol": 1e-6}


@dataclass
class CalibrationProblem:
    """A logistic regression on p (image, label) pairs.

    Attributes:
        features: (p, k).
        targets: (p,). If `is_exclusive`, those of an image sum to 1.
        images: (p,) index of each pair's image.
        is_exclusive: Whether the likelihood is a softmax over an image's pairs, or else a sigmoid per pair.
        prior: (k,) coefficients towards which the solution is shrunk.
        prior_strength: Weight of the squared distance from `prior`.
    """

    features: FloatArray
    targets: FloatArray
    images: IntArray
    is_exclusive: bool
    prior: FloatArray
    prior_strength: float

    def compute_loss(self, coefficients: FloatArray) -> tuple[float, FloatArray]:
        """Return the penalized log loss at `coefficients` (k,), and its gradient."""
        logits = self.features @ coefficients
        if self.is_exclusive:
            exponentials = np.exp(logits.clip(-_MAX_LOGIT, _MAX_LOGIT))
            probabilities = exponentials / np.bincount(self.images, exponentials)[self.images]
            loss = -self.targets @ np.log(probabilities + 1e-300)
        else:
            probabilities, loss = sigmoid(logits), np.logaddexp(0, logits).sum() - self.targets @ logits
        deviation = coefficients - self.prior
        loss += L2_PENALTY * coefficients @ coefficients + self.prior_strength * np.sum(np.square(deviation))
        gradient = (probabilities - self.targets) @ self.features
        return float(loss), gradient + 2 * L2_PENALTY * coefficients + 2 * self.prior_strength * deviation


def calibrate_scores(
    scores: Sequence[FloatArray], neighbors: Neighbors, coefficients: Sequence[float], is_exclusive: bool
) -> FloatArray:
    """Convert each method's `scores` (q, labels) to probabilities, by a softmax if `is_exclusive` or else a sigmoid.

    Without `coefficients`, the first method's scores are used as they are. A label that none of a query's `neighbors`
    has gets 0, whatever a fitted method predicts.
    """
    is_supported = neighbors.get_label_support()
    if not coefficients:
        return scores[0].clip(0, 1) * is_supported
    logits = np.full(is_supported.shape, _MASKED_LOGIT)
    logits[is_supported] = _build_features(scores, neighbors, is_supported) @ coefficients
    return (softmax(logits) if is_exclusive else sigmoid(logits)) * is_supported


def fit_calibration(
    scores: Sequence[FloatArray], neighbors: Neighbors, y_true: BoolArray, is_exclusive: bool, group_count: int
) -> tuple[list[float], float]:
    """Return the coefficients for `calibrate_scores`, and their loss on `y_true` (q, labels).

    `scores`, `neighbors` and `is_exclusive` are as there. A `group_count` below `MIN_GROUPS` gives the prior.
    """
    from scipy.optimize import minimize

    pairs = neighbors.get_label_support()
    if is_exclusive:
        pairs &= (pairs & y_true).any(axis=1, keepdims=True)
    pairs[np.cumsum(pairs.sum(axis=1)) > _MAX_PAIRS] = False
    features, targets, images = (
        _build_features(scores, neighbors, pairs),
        y_true[pairs].astype(float),
        np.nonzero(pairs)[0],
    )
    if is_exclusive:
        targets /= np.bincount(images, targets)[images]
    prior = np.zeros(features.shape[1])
    prior[0] = -PRIOR_SLOPE
    prior[2 : 2 + 2 * len(scores) : 2] = (1 if is_exclusive else 2) * PRIOR_SLOPE / len(scores)
    if group_count < MIN_GROUPS:
        return prior.tolist(), 0.0
    # A group's images are correlated, and a few groups can suggest by chance that a method is always wrong.
    # So the prior's strength grows with the size of the groups.
    prior_strength = PRIOR_STRENGTH_PER_REDUNDANT_IMAGE * (len(y_true) / group_count - 1)
    problem = CalibrationProblem(features, targets, images, is_exclusive, prior, prior_strength)
    result = minimize(problem.compute_loss, np.zeros_like(prior), jac=True, method="L-BFGS-B", options=_LBFGS_OPTIONS)
    return result.x.tolist(), float(result.fun)


def _build_features(scores: Sequence[FloatArray], neighbors: Neighbors, pairs: BoolArray) -> FloatArray:
    """Return a row per selected (image, label) pair: 1, rarity, each score and its root, and those times rarity."""
    frequencies = np.maximum(neighbors.label_frequencies, MIN_LABEL_FREQUENCY)
    rarity = -np.log(frequencies)[np.nonzero(pairs)[1]] / RARITY_SCALE
    columns = [column for values in scores for column in (values[pairs], np.sqrt(values[pairs].clip(0)))]
    return np.column_stack([np.ones_like(rarity), rarity, *columns, *(rarity * column for column in columns)])
