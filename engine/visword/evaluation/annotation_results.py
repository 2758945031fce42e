"""The results of an annotation experiment, and their metrics."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from visword.evaluation.metrics import METRIC_DECIMALS
from visword.numerics.arrays import BoolArray, FloatArray, IntArray
from visword.numerics.classification import compute_f1, compute_precision_recall
from visword.runtime.json_model import JsonObject

CALIBRATION_BIN_COUNT = 10


class CalibrationBin(NamedTuple):
    """The predictions in one range of probability."""

    mean_probability: float
    accuracy: float
    size: int


@dataclass
class AnnotationEvaluation:
    """The annotation quality of one system.

    Attributes:
        name: The names of its methods.
        labels: The columns of the matrices.
        y_true: (images, labels) ground truth.
        y_pred: (images, labels) selected labels.
        probabilities: (images, labels).
        notes: What was not scored, and caveats.
        hierarchical_error: ImageCLEF's error as the mean per image, if a code table was given.
    """

    name: str
    labels: list[str]
    y_true: BoolArray
    y_pred: BoolArray
    probabilities: FloatArray
    notes: list[str] = field(default_factory=list)
    hierarchical_error: float | None = None

    @property
    def is_single_label(self) -> bool:
        """Whether each image has one label, and at most one prediction."""
        return bool((self.y_true.sum(axis=1) == 1).all() and (self.y_pred.sum(axis=1) <= 1).all())

    def summary(self) -> dict[str, float]:
        """Return the metrics. Means are over the labels that occur; `f1` is that of the mean precision and recall."""
        from sklearn import metrics

        precision, recall = compute_precision_recall(self.y_pred, self.y_true)
        occurs = self.y_true.any(axis=0)
        y_true, y_pred, probabilities = self.y_true[:, occurs], self.y_pred[:, occurs], self.probabilities[:, occurs]
        true_positive_count = (y_pred & y_true).sum()
        calibration_gaps = (
            size * abs(probability - accuracy) for probability, accuracy, size in self.bin_predictions()
        )
        values = {
            "precision": precision.mean(),
            "recall": recall.mean(),
            "f1": compute_f1(precision.mean(), recall.mean()),
            "n+": np.count_nonzero(recall),
            "macro_f1": compute_f1(precision, recall).mean(),
            "micro_f1": 2 * true_positive_count / (y_pred.sum() + y_true.sum()),
            "hamming_loss": (self.y_pred != self.y_true).mean(),
            "one_error": 1 - np.take_along_axis(self.y_true, self.probabilities.argmax(axis=1)[:, None], axis=1).mean(),
            "calibration_error": sum(calibration_gaps) / max(1, self.y_pred.sum()),
        }
        if len(self.labels) > 1:
            values["ranking_loss"] = metrics.label_ranking_loss(self.y_true, self.probabilities)
            values["coverage"] = metrics.coverage_error(self.y_true, self.probabilities)
            values["average_precision"] = metrics.label_ranking_average_precision_score(self.y_true, self.probabilities)
        if len(columns := np.flatnonzero(~y_true.all(axis=0))):
            values["auc"] = np.mean(
                [metrics.roc_auc_score(y_true[:, column], probabilities[:, column]) for column in columns]
            )
        if self.is_single_label:
            values |= {"error_rate": 1 - true_positive_count / len(y_true), "balanced_accuracy": recall.mean()}
        if self.hierarchical_error is not None:
            values["hierarchical_error"] = self.hierarchical_error
        return {
            name: int(value) if name == "n+" else round(float(value), METRIC_DECIMALS) for name, value in values.items()
        }

    def per_class(self) -> dict[str, dict[str, float]]:
        """Return, for each label that occurs, its number of `images`, `precision`, `recall` and `f1`."""
        precision, recall = compute_precision_recall(self.y_pred, self.y_true)
        f1 = compute_f1(precision, recall)
        return {
            self.labels[column]: {
                "images": int(self.y_true[:, column].sum()),
                "precision": round(float(precision[row]), METRIC_DECIMALS),
                "recall": round(float(recall[row]), METRIC_DECIMALS),
                "f1": round(float(f1[row]), METRIC_DECIMALS),
            }
            for row, column in enumerate(np.flatnonzero(self.y_true.any(axis=0)))
        }

    def bin_predictions(self) -> list[CalibrationBin]:
        """Return the non-empty bins of the reliability diagram of the selected labels."""
        probabilities, is_correct = self.probabilities[self.y_pred], self.y_true[self.y_pred]
        bins = np.minimum((probabilities * CALIBRATION_BIN_COUNT).astype(int), CALIBRATION_BIN_COUNT - 1)
        masks = (bins == index for index in np.unique(bins))
        return [CalibrationBin(probabilities[mask].mean(), is_correct[mask].mean(), int(mask.sum())) for mask in masks]

    def compute_confusion(self) -> IntArray | None:
        """Return the (true label, predicted label) counts, or None unless the task is single-label."""
        return self.y_true.T.astype(int) @ self.y_pred if self.is_single_label else None

    def to_json(self) -> JsonObject:
        """Return the summary, the per-class metrics and the confusion matrix."""
        confusion = self.compute_confusion()
        return {
            "name": self.name,
            "queries": len(self.y_true),
            **self.summary(),
            "classes": self.per_class(),
            "confusion": None if confusion is None else {"labels": self.labels, "counts": confusion.tolist()},
            "notes": self.notes,
        }
