"""Link functions and per-label scores of multi-label classification."""

import numpy as np
from numpy.typing import ArrayLike

from visword.numerics.arrays import BoolArray, FloatArray
from visword.numerics.vectors import EPSILON

# The link functions are not taken from `scipy.special`: importing it would slow every `annotate` command.


def softmax(logits: FloatArray) -> FloatArray:
    """Return the softmax of `logits` along the last axis."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def sigmoid(logits: FloatArray) -> FloatArray:
    """Return the logistic function of each of `logits`."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


def compute_precision_recall(y_pred: BoolArray, y_true: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return the precision and the recall of `y_pred` (images, labels) for each label that occurs in `y_true`."""
    occurs = y_true.any(axis=0)
    true_positives = (y_pred & y_true).sum(axis=0)[occurs]
    return true_positives / np.maximum(y_pred.sum(axis=0)[occurs], 1), true_positives / y_true.sum(axis=0)[occurs]


def compute_f1(precision: ArrayLike, recall: ArrayLike) -> FloatArray:
    """Return the elementwise harmonic mean of `precision` and `recall`, or 0 where both are 0."""
    return 2 * np.multiply(precision, recall) / np.maximum(np.add(precision, recall), EPSILON)


def compute_macro_average(values: FloatArray, classes: BoolArray) -> FloatArray:
    """Return the mean over non-empty classes of the class means of `values` (n,) or (n, m).

    `classes` (n, class_count) says which classes each row belongs to.
    """
    classes = classes[:, classes.any(axis=0)]
    return (values.T @ classes / classes.sum(axis=0)).mean(axis=-1)
