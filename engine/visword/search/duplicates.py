"""Finding the groups of exact and near-duplicates in a collection."""

import contextlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated

from visword.errors import InputError
from visword.features.description import Entry
from visword.metadata.normalization import normalize_text
from visword.metadata.record import Record
from visword.ranking.duplicate_clusters import cluster_icons
from visword.runtime.defaults import DEFAULT_DUPLICATE_THRESHOLD
from visword.runtime.json_model import JsonModel, json_key
from visword.search.duplicate_confirmation import CopyConfirmer
from visword.solr.index import Index

MIN_THRESHOLD = 0.5
_MIN_TOLERANCE = 0.1


@dataclass
class DuplicateGroup(JsonModel):
    """Images that are copies of one another.

    Attributes:
        exact: Whether all have equal pixels.
        labels_disagree: Whether those with labels have different ones.
        images: The records, sorted by path and frame.
    """

    exact: Annotated[bool, json_key("exact")]
    labels_disagree: Annotated[bool, json_key("labels_disagree")]
    images: Annotated[list[Record], json_key("images")]


def find_duplicates(index: Index, threshold: float) -> list[DuplicateGroup]:
    """Return the groups in `index` at a similarity of `threshold`: those whose labels disagree first, then by size."""
    if not MIN_THRESHOLD <= threshold <= 1:
        raise InputError(f"threshold must be from {MIN_THRESHOLD} to 1, got {threshold}")
    groups: list[DuplicateGroup] = []
    tolerance = max(_MIN_TOLERANCE, (1 - threshold) / (1 - DEFAULT_DUPLICATE_THRESHOLD))
    with contextlib.closing(CopyConfirmer(tolerance)) as confirmer:
        for cluster in _load_clusters(index, threshold):
            for group in confirmer.group_copies(cluster):
                groups.append(_create_group([entry.record for entry in group.entries], exact=group.is_exact))
    return sorted(
        groups, key=lambda group: (not group.labels_disagree, -len(group.images), _get_sort_key(group.images[0]))
    )


def _load_clusters(index: Index, threshold: float) -> list[list[Entry]]:
    """Return the clusters of similar icons in the order of their files and frames, which decode fastest that way."""
    ids_by_icon: dict[bytes, list[str]] = defaultdict(list)
    for image_id, icon in index.reader.scan_icons():
        ids_by_icon[icon].append(image_id)
    if not ids_by_icon:
        return []
    ids_by_cluster: dict[int, list[str]] = defaultdict(list)
    for cluster, ids in zip(cluster_icons(list(ids_by_icon), threshold).tolist(), ids_by_icon.values(), strict=True):
        ids_by_cluster[cluster] += ids
    candidates = [ids for ids in ids_by_cluster.values() if len(ids) > 1]
    entries = index.reader.fetch_previews([image_id for ids in candidates for image_id in ids])
    clusters = (
        sorted(filter(None, map(entries.get, ids)), key=lambda entry: _get_sort_key(entry.record)) for ids in candidates
    )
    return sorted(filter(None, clusters), key=lambda cluster: _get_sort_key(cluster[0].record))


def _create_group(images: list[Record], *, exact: bool) -> DuplicateGroup:
    label_sets = {frozenset(map(normalize_text, image.labels)) for image in images if image.labels}
    return DuplicateGroup(exact, len(label_sets) > 1, sorted(images, key=_get_sort_key))


def _get_sort_key(record: Record) -> tuple[str, int]:
    return record.path, record.frame or 0
