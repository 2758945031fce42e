"""Predicting an image's labels from its labeled neighbors in a collection."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np

from visword.annotation.annotator import Annotator, FittedAnnotator
from visword.annotation.neighbors import NEIGHBOR_COUNT, UNKNOWN_LABEL_COLUMN, Neighbors, find_neighbors
from visword.annotation.novelty import compute_novelty_score
from visword.errors import InputError
from visword.features.description import Entry
from visword.metadata.hierarchy import truncate_label
from visword.metadata.labels import binarize_labels
from visword.metadata.normalization import MAX_LABELS_PER_IMAGE, normalize_text
from visword.metadata.record import Hit
from visword.numerics.arrays import FloatArray
from visword.runtime.concurrency import limit_blas_threads, map_concurrently
from visword.runtime.json_model import NOT_IN_JSON, JsonModel, json_key
from visword.search.candidates import find_nearest
from visword.search.query import SCORE_DECIMALS
from visword.solr.index import Index
from visword.solr.matcher import Candidate, CandidateFields
from visword.solr.queries import LABELED, UNLABELED
from visword.solr.statistics import LabelFrequency

EVIDENCE_COUNT = 3
NOVELTY_NEIGHBOR_COUNT = 3
PROBABILITY_DECIMALS = 4
NEW_LABEL_FREQUENCY = 1e-4  # of a label that was written after the collection's counts were read


@dataclass
class Suggestion(JsonModel):
    """A predicted label.

    Attributes:
        label: The label, or the levels of a hierarchical one that are probable enough.
        score: The probability that it is correct.
        evidence: The nearest images that have it.
    """

    label: Annotated[str, json_key("label")]
    score: Annotated[float, json_key("score")]
    evidence: Annotated[list[Hit], json_key("evidence")] = field(default_factory=list)


@dataclass
class Annotation(JsonModel):
    """The prediction for one image.

    Attributes:
        labels: The suggestions, the most probable first.
        unknown: Whether the image is unlike all labeled ones. Then it has no suggestions.
        probabilities: The probability of every label among its neighbors.
    """

    labels: Annotated[list[Suggestion], json_key("labels")]
    unknown: Annotated[bool, json_key("unknown")] = False
    probabilities: Annotated[dict[str, float], NOT_IN_JSON] = field(default_factory=dict, repr=False)


def predict_labels(
    index: Index,
    fitted: FittedAnnotator,
    entry: Entry,
    top: int | None = None,
    filters: Sequence[str] = (),
    *,
    detect_novelty: bool = True,
) -> Annotation:
    """Annotate `entry` with `fitted`. An indexed image is not its own neighbor.

    Args:
        index: The collection that provides the neighbors.
        fitted: The annotator.
        entry: The image.
        top: The number of labels, or None for all that are probable.
        filters: Filter queries on the neighbors.
        detect_novelty: Whether an image that is unlike its neighbors is reported as unknown.
    """
    if top is not None and not 1 <= top <= MAX_LABELS_PER_IMAGE:
        raise InputError(f"top must be from 1 to {MAX_LABELS_PER_IMAGE:,}, got {top}")
    annotator, vocabulary = fitted.annotator, index.vocabulary.base
    with limit_blas_threads():
        vectors = vocabulary.compute_vectors(vocabulary.compute_signatures([entry.description]))
        fields = CandidateFields(with_labels=True)
        found = find_nearest(
            index, vectors[0], NEIGHBOR_COUNT // 2, [LABELED, *filters], fields=fields, use_metric=False
        )
        if not (candidates := [candidate for candidate in found if candidate.id != entry.record.id]):
            return Annotation([], unknown=True)
        labels, neighbors = _build_neighbors(index, annotator, vectors, candidates)
        probabilities = fitted.predict_probabilities(neighbors)
    neighbor_ids = [candidates[row].id for row in neighbors.indices[0]]
    if detect_novelty and _is_novel(index, annotator, entry, neighbor_ids[:NOVELTY_NEIGHBOR_COUNT]):
        return Annotation([], unknown=True)

    label_probabilities = dict(zip(labels, probabilities[0].tolist(), strict=True))
    scores, evidence_slots = {}, {}
    for column in np.flatnonzero(annotator.select_labels(probabilities, neighbors.label_frequencies, top)[0]):
        label = labels[column]
        label, score = (label, label_probabilities[label]) if top else truncate_label(label, label_probabilities)
        scores[label] = score
        evidence_slots[label] = np.flatnonzero(neighbors.pool_labels[neighbors.indices[0], column])[:EVIDENCE_COUNT]
    records = index.reader.fetch_records(
        list({neighbor_ids[slot] for slots in evidence_slots.values() for slot in slots})
    )
    similarities = 1 - neighbors.compute_distances()[0]
    suggestions = []
    for label in sorted(scores, key=lambda label: -scores[label]):
        evidence = [
            Hit.from_record(record, round(float(similarities[slot]), SCORE_DECIMALS))
            for slot in evidence_slots[label]
            if (record := records.get(neighbor_ids[slot]))
        ]
        suggestions.append(Suggestion(label, round(scores[label], PROBABILITY_DECIMALS), evidence))
    return Annotation(suggestions, probabilities=label_probabilities)


def suggest_for_unlabeled(index: Index, fitted: FittedAnnotator, top: int | None) -> dict[str, dict[str, float]]:
    """Return, by id, the `top` labels and probabilities that `fitted` predicts for each unlabeled image of `index`."""

    def suggest_labels(entry: Entry) -> tuple[str, dict[str, float]]:
        suggestions = predict_labels(index, fitted, entry, top).labels
        return entry.record.id, {suggestion.label: suggestion.score for suggestion in suggestions}

    return dict(map_concurrently(suggest_labels, index.reader.scan_entries([UNLABELED])))


def _build_neighbors(
    index: Index, annotator: Annotator, query_vectors: FloatArray, candidates: list[Candidate]
) -> tuple[list[str], Neighbors]:
    """Return the candidates' labels in the collection's commonest spelling, and the neighbors among the candidates."""
    labels, pool_labels = binarize_labels([candidate.labels for candidate in candidates])
    keys = list(map(normalize_text, labels))
    frequencies = [
        index.statistics.label_frequencies.get(key, LabelFrequency(label, NEW_LABEL_FREQUENCY))
        for key, label in zip(keys, labels, strict=True)
    ]
    fitted_columns = {normalize_text(label): column for column, label in enumerate(annotator.labels)}
    pool_vectors = index.vocabulary.compute_base_vectors([candidate.signature for candidate in candidates])
    neighbors = replace(
        find_neighbors(query_vectors, pool_vectors, pool_labels, index.vocabulary.base.layout.blocks),
        label_frequencies=np.array([frequency.fraction for frequency in frequencies]),
        label_columns=np.array([fitted_columns.get(key, UNKNOWN_LABEL_COLUMN) for key in keys]),
    )
    return [frequency.spelling for frequency in frequencies], neighbors


def _is_novel(index: Index, annotator: Annotator, entry: Entry, nearest_ids: list[str]) -> bool:
    if (threshold := annotator.novelty_threshold) is None:
        return False
    nearest = index.reader.fetch_entries(nearest_ids, features_only=True).values()
    return all(compute_novelty_score(entry, neighbor) > threshold for neighbor in nearest)
