"""Finding images whose label or DICOM header value disagrees with their neighbors'."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from visword.annotation.methods.knn import KNN_NEIGHBOR_COUNT, compute_knn_weights
from visword.annotation.prediction import PROBABILITY_DECIMALS
from visword.errors import InputError
from visword.metadata.labels import binarize_labels, count_groups_per_label, encode_groups
from visword.metadata.record import Record
from visword.numerics.vectors import select_top_k
from visword.runtime.concurrency import limit_blas_threads, map_concurrently
from visword.runtime.json_model import NOT_IN_JSON, JsonModel, JsonObject, json_key
from visword.search.candidates import find_nearest
from visword.search.signature_cache import SignatureCache, preload_signatures
from visword.solr.index import Index
from visword.solr.matcher import CandidateFields
from visword.solr.queries import build_exclusion_filters, build_has_field_filter

AUDITED_FIELDS = ("label", "modality", "body_part")
SEARCH_EFFORT = 0.5
MAX_EVIDENCE_COUNT = 5


@dataclass
class LabelIssue(JsonModel):
    """A value that an image's neighbors contradict.

    Attributes:
        image: The image.
        field: `label`, `modality` or `body_part`.
        value: The image's value.
        suggested: The neighbors' value.
        suspicion: From 0.5 to 1, by the margin of the neighbors' vote.
        neighbours: The nearest images with the suggested value.
    """

    image: Annotated[Record, NOT_IN_JSON]
    field: Annotated[str, json_key("field")]
    value: Annotated[str, json_key("value")]
    suggested: Annotated[str, json_key("suggested")]
    suspicion: Annotated[float, json_key("suspicion")]
    neighbours: Annotated[list[Record], json_key("neighbours")]

    def to_json(self) -> JsonObject:
        """Return the keys of the image and of the issue in one object."""
        return self.image.to_json() | super().to_json()


class _Finding(NamedTuple):
    image_id: str
    field: str
    value: str
    suggested: str
    suspicion: float
    neighbor_ids: list[str]


def find_label_issues(index: Index) -> list[LabelIssue]:
    """Return the issues in `index`, sorted by descending suspicion.

    Neighbors in an image's own group are excluded, because label errors are correlated within a group.
    """
    fields = [name for name in AUDITED_FIELDS if name in index.statistics.field_names]
    if not fields:
        raise InputError(
            "the collection has no labels, modality or body part to check; ingest with subdirectories or --manifest"
        )
    cache = preload_signatures(index)
    findings = []
    for name, value_counts in index.statistics.count_values(fields, (), limit=2).items():
        if len(value_counts) > 1:
            findings += _audit_field(index, name, cache)
    findings.sort(key=lambda finding: (-finding.suspicion, finding.image_id))
    ids = {image_id for finding in findings for image_id in (finding.image_id, *finding.neighbor_ids)}
    records = index.reader.fetch_records(list(ids))
    return [
        LabelIssue(
            records[image_id], field, value, suggested, suspicion, list(filter(None, map(records.get, neighbor_ids)))
        )
        for image_id, field, value, suggested, suspicion, neighbor_ids in findings
        if image_id in records
    ]


def _audit_field(index: Index, name: str, cache: SignatureCache | None) -> list[_Finding]:
    images = list(index.reader.scan_field_values(name))
    rows = {image.id: row for row, image in enumerate(images)}
    values, y_true = binarize_labels([image.values for image in images])
    group_counts = count_groups_per_label(y_true, encode_groups((image.id, image.group) for image in images))
    field_filter = build_has_field_filter(name)
    fields = CandidateFields(cached_signatures=cache.signatures if cache else None)

    def audit_image(image: tuple[str, bytes]) -> _Finding | None:
        image_id, signature = image
        if (row := rows.get(image_id)) is None:
            return None
        has_value = y_true[row]
        # A value that only this group has cannot be confirmed by another group.
        if has_value.all() or not len(verifiable := np.flatnonzero(has_value & (group_counts > 1))):
            return None
        # Base vectors, because the learned metric was fitted on the labels under test.
        vector = index.vocabulary.compute_base_vectors([signature])[0]
        filters = [field_filter, *build_exclusion_filters([], [images[row].group])]
        found = find_nearest(index, vector, KNN_NEIGHBOR_COUNT, filters, SEARCH_EFFORT, fields=fields, use_metric=False)
        if not (neighbors := [candidate for candidate in found if candidate.id != image_id and candidate.id in rows]):
            return None
        cosines = index.vocabulary.compute_base_vectors([neighbor.signature for neighbor in neighbors]) @ vector
        weights = compute_knn_weights((1 - cosines).clip(0))
        neighbor_values = y_true[[rows[neighbor.id] for neighbor in neighbors]]
        votes = weights @ neighbor_values
        doubted, suggested = verifiable[votes[verifiable].argmin()], np.where(has_value, -1, votes).argmax()
        if (margin := votes[suggested] - votes[has_value].max()) <= 0:
            return None
        agrees = neighbor_values[:, suggested]
        neighbor_ids = [
            neighbors[slot].id for slot in select_top_k(weights * agrees, MAX_EVIDENCE_COUNT) if agrees[slot]
        ]
        suspicion = round(float(0.5 + margin / 2), PROBABILITY_DECIMALS)
        return _Finding(image_id, name, values[doubted], values[suggested], suspicion, neighbor_ids)

    with limit_blas_threads():
        return list(filter(None, map_concurrently(audit_image, index.reader.scan_signatures([field_filter]))))
