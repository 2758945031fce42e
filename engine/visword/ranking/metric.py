"""Fitting and cross-validating the learned metric."""

from typing import NamedTuple

import numpy as np

from visword.errors import InputError
from visword.metadata.labels import LabeledDataset, count_groups_per_label, split_group_folds
from visword.numerics.arrays import BoolArray, FloatArray
from visword.numerics.classification import compute_macro_average
from visword.numerics.vectors import select_top_k
from visword.vocabulary.metric import LinearProbe, Metric

PENALTIES = (0.1, 0.5, 2.5)
METRIC_WEIGHTS = (0.3, 0.7)
LOGIT_SCALE = 8.0  # converts regression outputs near 0 and 1 to logits
MIN_IMAGES_PER_LABEL = 5
MIN_GROUPS_PER_LABEL = 2
MAX_METRIC_LABELS = 512
PRECISION_CUTOFF = 10
_QUERIES_PER_FOLD = 500


class MetricParameters(NamedTuple):
    penalty: float
    weight: float


def select_learnable_labels(dataset: LabeledDataset) -> LabeledDataset:
    """Restrict `dataset` to its most frequent labels with enough images and groups, or raise `InputError`."""
    image_counts = dataset.y_true.sum(axis=0)
    group_counts = count_groups_per_label(dataset.y_true, dataset.groups)
    columns = np.flatnonzero((image_counts >= MIN_IMAGES_PER_LABEL) & (group_counts >= MIN_GROUPS_PER_LABEL))
    if len(columns) < 2:
        raise InputError(
            f"learning needs 2 labels that each have {MIN_IMAGES_PER_LABEL} images from at least "
            f"{MIN_GROUPS_PER_LABEL} groups, got {len(columns)} among {len(dataset.ids)} labelled images; "
            "label more images with subdirectories or --manifest"
        )
    most_frequent = np.argsort(-image_counts[columns], kind="stable")[:MAX_METRIC_LABELS]
    return dataset.select_labels(np.sort(columns[most_frequent]))


def fit_metric(vectors: FloatArray, dataset: LabeledDataset, parameters: MetricParameters) -> Metric:
    """Fit a metric with `parameters` to `dataset`, whose base vectors are `vectors` (images, d)."""
    probe = _fit_probe(vectors, dataset.y_true, parameters.penalty)
    return Metric(probe, parameters.weight, parameters.penalty, dataset.ids)


def cross_validate_metrics(vectors: FloatArray, dataset: LabeledDataset) -> tuple[float, dict[MetricParameters, float]]:
    """Return the macro-averaged P@10 on `dataset` and its `vectors`: without a metric, and for each parameter setting.

    The images of each fold are queries against the other folds.
    """
    y_true = dataset.y_true
    baseline: list[FloatArray] = []
    precisions: dict[MetricParameters, list[FloatArray]] = {}
    query_labels = []
    for train, test in split_group_folds(y_true, dataset.groups):
        test = test[:_QUERIES_PER_FOLD]
        query_labels.append(y_true[test])
        is_relevant = y_true[test].astype(np.float32) @ y_true[train].T > 0
        cosines = vectors[test] @ vectors[train].T
        baseline.append(_compute_precision(cosines, is_relevant))
        for penalty in PENALTIES:
            label_scores = _fit_probe(vectors[train], y_true[train], penalty).compute_label_scores(vectors)
            label_cosines = label_scores[test] @ label_scores[train].T
            for weight in METRIC_WEIGHTS:
                precision = _compute_precision((1 - weight) * cosines + weight * label_cosines, is_relevant)
                precisions.setdefault(MetricParameters(penalty, weight), []).append(precision)
    classes = np.vstack(query_labels)

    def average_folds(folds: list[FloatArray]) -> float:
        return float(compute_macro_average(np.concatenate(folds), classes))

    return average_folds(baseline), {parameters: average_folds(folds) for parameters, folds in precisions.items()}


def _compute_precision(similarities: FloatArray, is_relevant: BoolArray) -> FloatArray:
    return np.take_along_axis(is_relevant, select_top_k(similarities, PRECISION_CUTOFF), axis=1).mean(axis=1)


def _fit_probe(vectors: FloatArray, y_true: BoolArray, penalty: float) -> LinearProbe:
    """Fit ridge regression with sample weights that balance the labels."""
    from sklearn.linear_model import Ridge

    weights = (y_true / np.maximum(y_true.sum(axis=0), 1)).sum(axis=1)
    model = Ridge(penalty).fit(vectors, y_true.astype(np.float32), sample_weight=weights / weights.mean())
    return LinearProbe(
        (LOGIT_SCALE * model.coef_.T).astype(np.float32), (LOGIT_SCALE * model.intercept_).astype(np.float32)
    )
