"""Cached counts of one state of a generation."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visword.metadata.normalization import normalize_text
from visword.numerics.arrays import FloatArray
from visword.solr.document_store import DocumentStore
from visword.solr.indexed_fields import get_value_field, get_word_field
from visword.solr.queries import ALL_IMAGES, LABELED, STORED_IMAGES, build_has_field_filter
from visword.vocabulary.blocks import BlockKind, Layout
from visword.vocabulary.codebook import compute_idf

MAX_IMAGES_FOR_EXACT_IDF = 50_000
UNLIMITED = -1
_CACHED_COUNTS = 64
# Count by enumerating each term's postings, and keep them out of the filter cache.
_ENUMERATE_POSTINGS = {"facet.method": "enum", "facet.enum.cache.minDf": 2**30}


class LabelFrequency(NamedTuple):
    """A label's commonest spelling, and the fraction of the labeled images that have it."""

    spelling: str
    fraction: float


class IndexStatistics:
    """The counts of the documents in `store`, whose words have `layout`."""

    def __init__(self, store: DocumentStore, layout: Layout) -> None:
        self._store = store
        self._layout = layout
        self._count_images = functools.lru_cache(_CACHED_COUNTS)(store.count_images)

    def count_images(self, filters: Sequence[str] = ()) -> int:
        """Return the number of images that match the filter queries `filters`."""
        return self._count_images(tuple(filters))

    def is_numeric_field(self, name: str) -> bool:
        """Return whether every value of the field `name` is a number, and none a code with a trailing zero."""
        return not self.count_images(
            [f"+{build_has_field_filter(name)} +((*:* -number_{name}:*) field_{name}:/.*\\..*0/)"]
        )

    def count_stored_images(self) -> int:
        """Return the number of images, including removed ones."""
        return self._store.count_images((), STORED_IMAGES)

    def count_values(self, names: Sequence[str], filters: Sequence[str], limit: int) -> dict[str, dict[str, int]]:
        """Return, for each field of `names`, the image counts of its `limit` commonest values under `filters`."""
        counts = self._fetch_facets(list(map(get_value_field, names)), filters, limit) if names else {}
        return {name: counts[get_value_field(name)] for name in names}

    def count_changes(self, filters: Sequence[str] = ()) -> tuple[dict[str, int], dict[str, int]]:
        """Return the image counts under `filters` of all changes, and of the revertible ones, by "id action"."""
        fields = ["changes", "revertible"]
        counts = self._fetch_facets(fields, filters, UNLIMITED, STORED_IMAGES, **_ENUMERATE_POSTINGS)
        return counts["changes"], counts["revertible"]

    @functools.cached_property
    def field_names(self) -> list[str]:
        """The user-visible fields that some image has, sorted."""
        return sorted(self._fetch_facets(["has"], (), UNLIMITED, **_ENUMERATE_POSTINGS)["has"])

    @functools.cached_property
    def label_frequencies(self) -> dict[str, LabelFrequency]:
        """The labels by their normalized text, the commonest first."""
        labeled_count = max(1, self.count_images([LABELED]))
        frequencies: dict[str, LabelFrequency] = {}
        for label, count in self.count_values(["label"], (), UNLIMITED)["label"].items():
            spelling, fraction = frequencies.get(normalize_text(label), (label, 0.0))
            frequencies[normalize_text(label)] = LabelFrequency(spelling, fraction + count / labeled_count)
        return frequencies

    @functools.cached_property
    def document_frequencies(self) -> FloatArray:
        """The number of images with each histogram word."""
        frequencies = np.zeros(self._layout.histogram_length)
        if not self._layout.histogram_blocks:
            return frequencies
        field, prefix = get_word_field(self._layout.histogram_blocks[0]), BlockKind.HISTOGRAM.value
        if self.count_images() <= MAX_IMAGES_FOR_EXACT_IDF:
            counts = self._fetch_facets([field], (), UNLIMITED, **_ENUMERATE_POSTINGS, **{"facet.prefix": prefix})[
                field
            ]
        else:  # the term dictionary is faster, but counts deleted images until their segments are merged
            parameters = {"terms.fl": field, "terms.prefix": prefix, "terms.limit": UNLIMITED, "json.nl": "map"}
            counts = self._store.select("id:none", rows=0, terms="true", **parameters)["terms"][field]
        for term, count in counts.items():
            frequencies[self._layout.parse_histogram_term(term)] = count
        return frequencies

    @functools.cached_property
    def idf(self) -> FloatArray:
        """The inverse document frequency of each histogram word."""
        return compute_idf(self.document_frequencies, self.count_images())

    def _fetch_facets(
        self, fields: list[str], filters: Sequence[str], limit: int, query: str = ALL_IMAGES, /, **parameters: object
    ) -> dict[str, dict[str, int]]:
        facet = {
            "facet.field": fields,
            "facet.limit": limit,
            "facet.mincount": 1,
            "facet.sort": "count",
            "json.nl": "map",
        }
        response = self._store.select(query, rows=0, fq=list(filters), facet="true", **facet, **parameters)
        return response["facet_counts"]["facet_fields"]
