"""Labeled images as indicator matrices, and cross-validation folds that keep each group together."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from visword.metadata.identifiers import get_group_key
from visword.metadata.normalization import normalize_text
from visword.numerics.arrays import BoolArray, IntArray

FOLD_COUNT = 5


@dataclass
class LabeledDataset:
    """Labeled images, with one item or row per image in every attribute except `labels`."""

    ids: list[str]
    signatures: list[bytes]
    labels: list[str]
    y_true: BoolArray  # (images, labels)
    groups: IntArray  # (images,)

    def select_labels(self, columns: IntArray) -> "LabeledDataset":
        """Return the subset with the labels at `columns`, and the images that have one of them."""
        rows = np.flatnonzero(self.y_true[:, columns].any(axis=1))
        return LabeledDataset(
            [self.ids[row] for row in rows],
            [self.signatures[row] for row in rows],
            [self.labels[column] for column in columns],
            self.y_true[np.ix_(rows, columns)],
            self.groups[rows],
        )


def binarize_labels(label_lists: Sequence[Iterable[str]]) -> tuple[list[str], BoolArray]:
    """Return the distinct labels of `label_lists`, each in its commonest spelling, and the (images, labels) matrix."""
    counts = Counter(itertools.chain.from_iterable(label_lists))
    keys = {label: normalize_text(label) for label in counts}
    spellings = {keys[label]: label for label in sorted(counts, key=lambda label: (counts[label], label))}
    columns = {key: column for column, key in enumerate(sorted(spellings))}
    matrix = np.zeros((len(label_lists), len(columns)), bool)
    for row, labels in enumerate(label_lists):
        matrix[row, [columns[keys[label]] for label in labels]] = True
    return [spellings[key] for key in columns], matrix


def encode_groups(images: Iterable[tuple[str, str | None]]) -> IntArray:
    """Return a group index for each (id, group) of `images`. An image without a group gets its own index."""
    indices: dict[str, int] = {}
    return np.array([indices.setdefault(get_group_key(*image), len(indices)) for image in images], np.intp)


def count_groups_per_label(y_true: BoolArray, groups: IntArray) -> IntArray:
    """Return how many distinct `groups` (images,) have each label of `y_true` (images, labels)."""
    return np.array([len(set(groups[has_label].tolist())) for has_label in y_true.T], np.intp)


def split_group_folds(y_true: BoolArray, groups: IntArray) -> list[tuple[IntArray, IntArray]]:
    """Return each fold's (train, test) rows, stratified by `y_true` (images, labels) without splitting `groups`."""
    rarest_labels = np.where(y_true, y_true.sum(axis=0), len(y_true) + 1).argmin(axis=1)
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    # Round-robin over the groups sorted by label. `StratifiedGroupKFold` takes minutes on many labels and groups.
    group_folds = np.empty(len(first_rows), np.intp)
    group_folds[np.argsort(rarest_labels[first_rows], kind="stable")] = np.arange(len(first_rows)) % FOLD_COUNT
    folds = group_folds[group_indices]
    return [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in range(min(FOLD_COUNT, len(first_rows)))
    ]
