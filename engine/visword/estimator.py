"""Annotation as a scikit-learn classifier."""

import contextlib
import weakref
from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from visword.collection import create_temporary_collection
from visword.images.decoding import ImageSource
from visword.metadata.presets import DEFAULT_RECIPE
from visword.numerics.arrays import BoolArray, FloatArray, NumericArray


class ViswordClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that indexes its training images in a temporary collection. It never predicts "unknown".

    The collection is dropped by the next `fit`, by `close`, or when the estimator is garbage-collected.

    Args:
        recipe: A preset's name or a TOML file.
        methods: Annotation methods to select from. By default all.
        solr: URL of a SolrCloud. By default the managed Solr.
    """

    def __init__(
        self, recipe: str = DEFAULT_RECIPE, methods: Sequence[str] | None = None, solr: str | None = None
    ) -> None:
        self.recipe = recipe
        self.methods = methods
        self.solr = solr

    def fit(self, X: Sequence[ImageSource], y: ArrayLike, groups: Sequence[Hashable] | None = None) -> Self:
        """Index the n images `X`, and fit an annotator.

        Args:
            X: Paths, files' bytes, or arrays (height, width[, channels]).
            y: (n,) labels, or an (n, labels) indicator matrix.
            groups: (n,) patient or video of each image, for the annotator's cross-validation.
        """
        self.close()
        targets = np.asarray(y)
        self.multilabel_ = targets.ndim == 2
        self.classes_ = np.arange(targets.shape[1]) if self.multilabel_ else np.unique(targets)
        y_true = targets > 0 if self.multilabel_ else targets[:, None] == self.classes_
        resources = contextlib.ExitStack()
        self._finalizer = weakref.finalize(self, resources.close)
        self.collection_ = resources.enter_context(
            create_temporary_collection("estimator", self.recipe, self.solr, thumbnails=False)
        )
        self.collection_.add(
            list(X),
            labels=[[str(column) for column in np.flatnonzero(row)] for row in y_true],
            groups=None if groups is None else list(map(str, groups)),
            names=list(map(str, range(len(y_true)))),
        )
        self.collection_.learn_annotator(self.methods or ())
        return self

    def predict_proba(self, X: Sequence[ImageSource]) -> FloatArray:
        """Return the (n, classes) probabilities for the n images `X`."""
        return self._annotate_images(X)[0]

    def predict(self, X: Sequence[ImageSource]) -> NumericArray:
        """Return the labels of the n images `X`, in the form of the training targets."""
        y_pred = self._annotate_images(X)[1]
        return y_pred.astype(int) if self.multilabel_ else self.classes_[y_pred.argmax(axis=1)]

    def close(self) -> None:
        """Drop the temporary collection."""
        if hasattr(self, "_finalizer"):
            self._finalizer()

    def _annotate_images(self, images: Sequence[ImageSource]) -> tuple[FloatArray, BoolArray]:
        check_is_fitted(self)
        probabilities = np.zeros((len(images), len(self.classes_)))
        y_pred = np.zeros(probabilities.shape, bool)
        for row, image in enumerate(images):
            annotation = self.collection_.annotate(image, None if self.multilabel_ else 1, always=True)
            probabilities[row, list(map(int, annotation.probabilities))] = list(annotation.probabilities.values())
            y_pred[row, [int(suggestion.label) for suggestion in annotation.labels]] = True
        return probabilities, y_pred
