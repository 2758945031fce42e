"""Detection of images that are unlike the collection.

It compares stored descriptors and not words, because every descriptor has a nearest word, however distant.
"""

import numpy as np

from visword.annotation.neighbors import Neighbors
from visword.features.description import Entry
from visword.numerics.vectors import compute_squared_distances, l2_normalize
from visword.solr.index import Index

SAMPLE_SIZE = 200
MIN_SAMPLE_SIZE = 10
REFERENCE_RANK = 10  # not the nearest neighbor, which in a video is the next frame
MAX_REFERENCE_RANK_FRACTION = 0.25  # of an image's neighbors
THRESHOLD_QUANTILE = 0.98


def compute_novelty_score(entry: Entry, neighbor: Entry) -> float:
    """Return the distance from `entry` to `neighbor` in the first channel.

    It is between normalized global descriptors, or else the mean from each local descriptor to the nearest one.
    """
    query, reference = entry.description.load_features()[0], neighbor.description.load_features()[0]
    if query.whole is not None and reference.whole is not None:
        return float(np.linalg.norm(l2_normalize(query.whole.ravel()) - l2_normalize(reference.whole.ravel())))
    if not len(query.descriptors) or not len(reference.descriptors):
        return 0.0
    return float(np.sqrt(compute_squared_distances(query.descriptors, reference.descriptors).min(axis=1)).mean())


def estimate_novelty_threshold(index: Index, ids: list[str], neighbors: Neighbors) -> float | None:
    """Return a high quantile of the novelty scores of the images `ids` in `index` against their `neighbors`.

    The result is None if too few of them have neighbors.
    """
    pairs = [
        (ids[query], ids[neighbors.indices[query, min(REFERENCE_RANK, int(MAX_REFERENCE_RANK_FRACTION * count))]])
        for query, count in enumerate(neighbors.is_valid[:SAMPLE_SIZE].sum(axis=1))
        if count
    ]
    if len(pairs) < MIN_SAMPLE_SIZE:
        return None
    entries, references = (index.reader.load_entries(column) for column in zip(*pairs, strict=True))
    return float(np.quantile(list(map(compute_novelty_score, entries, references)), THRESHOLD_QUANTILE))
