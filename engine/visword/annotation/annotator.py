"""An annotator: its methods, their calibration, and the rule that selects labels."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from visword.annotation.calibration import MIN_LABEL_FREQUENCY, calibrate_scores
from visword.annotation.methods.base import Parameters, select_parameters
from visword.annotation.methods.registry import load_method
from visword.annotation.neighbors import Neighbors
from visword.numerics.arrays import BoolArray, FloatArray
from visword.numerics.vectors import select_top_k

REFERENCE_LABEL_FREQUENCY = 0.02  # in multi-label annotation, rarer labels are boosted and others damped
CERTAIN_PROBABILITY = 0.5  # in multi-label annotation, a label this probable is always selected


class Annotator(BaseModel):
    """The hyperparameters of an annotator. Aliases are the stored keys.

    Attributes:
        methods: Names of the combined methods.
        labels: The labels in the order of the methods' arrays.
        is_exclusive: Whether each image has exactly one label.
        calibration: Coefficients of `calibrate_scores`.
        rarity_exponent: How strongly selection favors rare labels.
        threshold: The selection score that a further label needs.
        novelty_threshold: The novelty score above which an image is unknown.
        is_learned: Whether `learn` selected the methods.
        labeled_count: The number of labeled images at the time of the fit.
        generation_id: The generation whose vocabulary it was fitted with.
    """

    model_config = ConfigDict(extra="forbid", validate_by_name=True, serialize_by_alias=True)

    methods: Annotated[list[str], Field(alias="methods")] = ["knn"]
    labels: Annotated[list[str], Field(alias="labels")] = []
    is_exclusive: Annotated[bool, Field(alias="exclusive")] = False
    calibration: Annotated[list[float], Field(alias="calibration")] = []
    rarity_exponent: Annotated[float, Field(alias="boost")] = 0.0
    threshold: Annotated[float, Field(alias="threshold")] = CERTAIN_PROBABILITY
    novelty_threshold: Annotated[float | None, Field(alias="unknown_beyond")] = None
    is_learned: Annotated[bool, Field(alias="learned")] = False
    labeled_count: Annotated[int, Field(alias="images")] = 0
    generation_id: Annotated[str | None, Field(alias="token")] = None

    def compute_selection_scores(self, probabilities: FloatArray, frequencies: FloatArray) -> FloatArray:
        """Scale `probabilities` (q, labels) by the rarity of labels with `frequencies`, so that rare ones can win."""
        reference = np.average(frequencies, weights=frequencies) if self.is_exclusive else REFERENCE_LABEL_FREQUENCY
        return probabilities * (np.maximum(frequencies, MIN_LABEL_FREQUENCY) / reference) ** -self.rarity_exponent

    def select_labels(self, probabilities: FloatArray, frequencies: FloatArray, count: int | None = None) -> BoolArray:
        """Return (q, labels): the best `count` labels, or else the best one and any others above the threshold.

        `probabilities` is (q, labels), and `frequencies` is (labels,).
        """
        scores = self.compute_selection_scores(probabilities, frequencies)
        y_pred = np.zeros(scores.shape, bool)
        np.put_along_axis(y_pred, select_top_k(scores, count or 1), True, axis=1)
        if not count and not self.is_exclusive:
            y_pred |= (scores >= self.threshold) | (probabilities >= CERTAIN_PROBABILITY)
        return y_pred & (probabilities > 0)


@dataclass
class FittedAnnotator:
    """An annotator with the `parameters` of its methods, nested under their names."""

    annotator: Annotator
    parameters: Parameters

    def predict_probabilities(self, neighbors: Neighbors) -> FloatArray:
        """Return the (q, labels) probabilities for the queries of `neighbors`."""
        annotator = self.annotator
        scores = [
            load_method(name).score(neighbors, select_parameters(self.parameters, name)) for name in annotator.methods
        ]
        return calibrate_scores(scores, neighbors, annotator.calibration, annotator.is_exclusive)
