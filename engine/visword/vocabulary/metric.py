"""The learned metric: images are also similar when a linear probe gives them similar label scores."""

from dataclasses import dataclass

import numpy as np

from visword.numerics.arrays import FloatArray
from visword.numerics.vectors import l2_normalize


@dataclass
class LinearProbe:
    """A linear map from vectors to label logits."""

    coefficients: FloatArray  # (d, labels)
    intercept: FloatArray  # (labels,)

    def compute_label_scores(self, vectors: FloatArray) -> FloatArray:
        """Return the L2-normalized softmax (n, labels) for `vectors` (n, d)."""
        logits = vectors @ self.coefficients + self.intercept
        return l2_normalize(np.exp(logits - logits.max(axis=1, keepdims=True)))


@dataclass
class Metric:
    """A probe, its fraction `weight` of the fused cosine, its ridge `penalty`, and the images it was fitted on."""

    probe: LinearProbe
    weight: float
    penalty: float
    training_ids: list[str]
