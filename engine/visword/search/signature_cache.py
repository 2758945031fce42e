"""An in-memory copy of a collection's signatures, for jobs that run thousands of queries."""

import functools
from collections.abc import Sequence

from visword.numerics.arrays import FloatArray
from visword.solr.index import Index

MAX_CACHED_VALUES = 50_000_000  # float32 elements of all vectors


class SignatureCache:
    """The `signatures` of all images of `index`, by id."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self.signatures = dict(index.reader.scan_signatures())

    def get_vectors(self, ids: Sequence[str]) -> FloatArray:
        """Return the vectors (n, layout.length) of the images `ids`."""
        rows, vectors = self._vector_table
        return vectors[[rows[image_id] for image_id in ids]]

    @functools.cached_property
    def _vector_table(self) -> tuple[dict[str, int], FloatArray]:
        rows = {image_id: row for row, image_id in enumerate(self.signatures)}
        return rows, self._index.compute_vectors(list(self.signatures.values()))


def preload_signatures(index: Index) -> SignatureCache | None:
    """Return a cache of `index`, or None if its vectors would exceed `MAX_CACHED_VALUES`."""
    value_count = index.statistics.count_images() * index.vocabulary.layout.length
    return SignatureCache(index) if value_count <= MAX_CACHED_VALUES else None
