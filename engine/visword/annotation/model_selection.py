"""Selection and tuning of an annotator's methods by cross-validation over groups."""

import itertools
from collections.abc import Sequence

import numpy as np

from visword.annotation.annotator import CERTAIN_PROBABILITY, Annotator, FittedAnnotator
from visword.annotation.calibration import MIN_GROUPS, calibrate_scores, fit_calibration
from visword.annotation.methods.base import nest_parameters
from visword.annotation.methods.registry import load_method
from visword.annotation.neighbors import Neighbors
from visword.metadata.labels import LabeledDataset, split_group_folds
from visword.numerics.arrays import BoolArray, FloatArray, IntArray
from visword.numerics.classification import compute_f1, compute_precision_recall

MIN_IMAGES = 20  # with fewer, cross-validation is uninformative, and the uncalibrated kNN vote is used
MIN_SINGLE_LABEL_FRACTION = 0.98  # of the images, for labels to count as exclusive
MIN_RELATIVE_LOSS_REDUCTION = 0.005  # that a further method must achieve
DEFAULT_EXCLUSIVE_RARITY_EXPONENT = 0.5
RARITY_EXPONENTS = (0.0, 0.15, 0.3, 0.45, 0.6, 0.8, 1.0)
THRESHOLDS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.4, CERTAIN_PROBABILITY)


def fit_annotator(
    dataset: LabeledDataset, neighbors: Neighbors, method_names: Sequence[str]
) -> tuple[FittedAnnotator, FloatArray]:
    """Fit an annotator to `dataset` by forward selection among `method_names`.

    `neighbors` are those of the first q images of `dataset`.

    Returns:
        The annotator, and the (q, labels) probabilities from methods that were fitted without each image's group.
    """
    y_true, groups = dataset.y_true[: neighbors.query_count], dataset.groups[: neighbors.query_count]
    is_exclusive = bool(np.mean(y_true.sum(axis=1) == 1) > MIN_SINGLE_LABEL_FRACTION)
    annotator = Annotator(labels=dataset.labels, is_exclusive=is_exclusive)
    if len(y_true) < MIN_IMAGES or len(dataset.labels) < 2 or not (neighbors.get_label_support() & y_true).any():
        untrained = FittedAnnotator(annotator, {})
        return untrained, untrained.predict_probabilities(neighbors)

    group_count = len(set(groups.tolist()))
    names = method_names if group_count >= MIN_GROUPS else method_names[:1]
    held_out = {name: _predict_held_out(name, neighbors, y_true, groups) for name in names}
    selected: list[str] = []
    best_loss = np.inf
    while remaining := [name for name in names if name not in selected]:
        trials = {
            name: fit_calibration(
                [held_out[key] for key in (*selected, name)], neighbors, y_true, is_exclusive, group_count
            )
            for name in remaining
        }
        name, (calibration, loss) = min(trials.items(), key=lambda trial: trial[1][1])
        if loss > best_loss * (1 - MIN_RELATIVE_LOSS_REDUCTION):
            break
        selected.append(name)
        annotator.calibration, best_loss = calibration, loss
    annotator.methods = selected

    probabilities = calibrate_scores(
        [held_out[name] for name in selected], neighbors, annotator.calibration, is_exclusive
    )
    if group_count >= MIN_GROUPS:
        annotator = _tune_selection(annotator, probabilities, neighbors.label_frequencies, y_true)
    elif is_exclusive:
        annotator.rarity_exponent = DEFAULT_EXCLUSIVE_RARITY_EXPONENT
    parameters = {name: fit(neighbors, y_true) for name in selected if (fit := load_method(name).fit)}
    return FittedAnnotator(annotator, nest_parameters(parameters)), probabilities


def _tune_selection(
    annotator: Annotator, probabilities: FloatArray, frequencies: FloatArray, y_true: BoolArray
) -> Annotator:
    """Maximize balanced accuracy, or with several labels per image, the F1 of the mean precision and recall."""

    def compute_quality(trial: Annotator) -> float:
        precision, recall = compute_precision_recall(trial.select_labels(probabilities, frequencies), y_true)
        return float(recall.mean() if trial.is_exclusive else compute_f1(precision.mean(), recall.mean()))

    thresholds = [annotator.threshold] if annotator.is_exclusive else THRESHOLDS
    trials = [
        annotator.model_copy(update={"rarity_exponent": exponent, "threshold": threshold})
        for exponent, threshold in itertools.product(RARITY_EXPONENTS, thresholds)
    ]
    return max(trials, key=compute_quality)


def _predict_held_out(name: str, neighbors: Neighbors, y_true: BoolArray, groups: IntArray) -> FloatArray:
    score, fit = load_method(name)
    if not fit:
        return score(neighbors, {})
    scores = np.zeros(y_true.shape)
    for train, test in split_group_folds(y_true, groups):
        if len(train):
            scores[test] = score(neighbors.select_queries(test), fit(neighbors.select_queries(train), y_true[train]))
    return scores
