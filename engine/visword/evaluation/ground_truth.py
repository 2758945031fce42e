"""Relevance judgments from labels, and the choice of queries that can be scored fairly."""

from collections.abc import Sequence

import numpy as np

from visword.errors import InputError
from visword.metadata.labels import binarize_labels, encode_groups
from visword.metadata.record import Record
from visword.numerics.arrays import BoolArray
from visword.vocabulary.metric import Metric

_MAX_LISTED_LABELS = 10


class GroundTruth:
    """An image of `images` is relevant to one of `queries` if they share a label and belong to different groups.

    Attributes:
        labels: The labels of both.
        image_labels: (images, labels) indicator matrix.
        query_labels: (queries, labels) indicator matrix.
        image_groups: (images,) group indices.
        query_groups: (queries,) group indices.
        image_rows: The index in `images` of each id.
    """

    def __init__(self, images: Sequence[Record], queries: Sequence[Record]) -> None:
        self.images, self.queries = images, queries
        records = [*images, *queries]
        self.labels, matrix = binarize_labels([record.labels for record in records])
        self.image_labels, self.query_labels = np.split(matrix, [len(images)])
        groups = encode_groups((record.id, record.group) for record in records)
        self.image_groups, self.query_groups = np.split(groups, [len(images)])
        self.image_rows = {image.id: row for row, image in enumerate(images)}
        if self.image_labels.any(axis=0).sum() < 2:
            found = f'only the label "{images[0].labels[0]}"' if images else "no labels"
            raise InputError(
                f"the collection has {found}, and evaluation needs at least two; "
                "put images in subdirectories, or give --manifest"
            )

    def judge_images(self, query_row: int) -> tuple[BoolArray, BoolArray]:
        """Return which images the query at `query_row` may retrieve, and which of those are relevant."""
        is_eligible = self.image_groups != self.query_groups[query_row]
        if (own_row := self.image_rows.get(self.queries[query_row].id)) is not None:
            is_eligible[own_row] = False
        return is_eligible, self.image_labels[:, self.query_labels[query_row]].any(axis=1) & is_eligible

    def select_queries(self, metric: Metric | None, max_count: int) -> tuple[list[int], list[str]]:
        """Return the rows of up to `max_count` queries that are fair under `metric`, and notes on the others."""
        notes = []
        is_usable = self.query_labels.any(axis=1)
        if not is_usable.all():
            notes.append(f"{np.sum(~is_usable)} queries have no label, and are not scored")
        if metric:
            is_leaked = is_usable & self._find_training_queries(metric)
            if is_usable.any() and not (is_usable := is_usable & ~is_leaked).any():
                raise InputError(
                    "the learned metric was fitted on every query or its group, so the scores would be biased. "
                    "Give other images with --queries, read the cross-validated gain of `visword learn`, "
                    "or run `visword learn --undo`"
                )
            if is_leaked.any():
                notes.append(
                    f"{is_leaked.sum()} queries are not scored, because the metric was fitted on them or their group"
                )
        has_relevant = self._find_queries_with_relevant_images()
        if without_relevant := [self.queries[row] for row in np.flatnonzero(is_usable & ~has_relevant).tolist()]:
            labels = sorted({label for query in without_relevant for label in query.labels})[:_MAX_LISTED_LABELS]
            notes.append(
                f"{len(without_relevant)} queries are not scored, because no image outside their own group has "
                f"their label ({', '.join(labels)})"
            )
        rows = np.flatnonzero(is_usable & has_relevant)
        if not len(rows):
            raise InputError(
                f"no query can be scored: {'; '.join(notes) or 'there are none'}. "
                "Each label needs images from at least two groups"
            )
        if len(rows) > max_count:
            notes.append(f"{max_count} of the {len(rows)} queries are used, drawn evenly from the classes")
            classes = self.query_labels[rows]
            ranks_in_class = np.where(classes, classes.cumsum(axis=0), len(self.queries)).min(axis=1)
            rows = np.sort(rows[np.argsort(ranks_in_class, kind="stable")[:max_count]])
        return rows.tolist(), notes

    def _find_training_queries(self, metric: Metric) -> BoolArray:
        training_ids = set(metric.training_ids)
        training_groups = self.image_groups[
            [row for image_id, row in self.image_rows.items() if image_id in training_ids]
        ]
        is_training_image = np.array([query.id in training_ids for query in self.queries], bool)
        return np.isin(self.query_groups, training_groups) | is_training_image

    def _find_queries_with_relevant_images(self) -> BoolArray:
        has_relevant = np.zeros(len(self.queries), bool)
        for image_has_label, query_has_label in zip(self.image_labels.T, self.query_labels.T, strict=True):
            groups = np.unique(self.image_groups[image_has_label])
            if len(groups):
                has_relevant |= query_has_label & ((len(groups) > 1) | (self.query_groups != groups[0]))
        return has_relevant
