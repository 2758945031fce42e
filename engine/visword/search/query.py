"""A validated query, and its ranked result."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from visword.errors import InputError
from visword.features.description import Entry
from visword.metadata.boxes import NormalizedBox, Region
from visword.metadata.record import Record
from visword.numerics.arrays import FloatArray
from visword.ranking.feedback import combine_examples
from visword.ranking.rerankers.registry import get_reranker
from visword.runtime.defaults import DEFAULT_EFFORT, DEFAULT_HIT_COUNT
from visword.solr.index import Index
from visword.solr.queries import build_text_query

MAX_K = 10_000
MAX_QUERY_EXAMPLES = 200
MAX_EFFORT = 20
SCORE_DECIMALS = 6


@dataclass(frozen=True)
class Query:
    """The arguments of `Collection.search`, with examples as entries and `filters` as Solr filter queries."""

    positives: Sequence[Entry] = ()
    negatives: Sequence[Entry] = ()
    k: int = DEFAULT_HIT_COUNT
    region: Region | None = None
    text: str | None = None
    filters: Sequence[str] = ()
    rerank: str | None = None
    effort: float = DEFAULT_EFFORT
    distinct: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.k <= MAX_K:
            raise InputError(f"k must be from 1 to {MAX_K:,}, got {self.k}")
        if not 0 < self.effort <= MAX_EFFORT:
            raise InputError(f"effort must be > 0 and <= {MAX_EFFORT}, got {self.effort}")
        if not self.positives and (self.negatives or self.region):
            raise InputError("region and unlike need an image to search for; give one")
        if self.rerank and get_reranker(self.rerank) and (self.region or not self.has_single_example):
            raise InputError(f'the re-ranker "{self.rerank}" needs a query of one whole image; omit rerank')

    @property
    def has_single_example(self) -> bool:
        """Whether the query is one image, without relevance feedback."""
        return len(self.positives) == 1 and not self.negatives

    @property
    def all_filters(self) -> list[str]:
        """`filters`, and `text` as a filter."""
        return [*self.filters, build_text_query(self.text)] if self.text else [*self.filters]


@dataclass
class Ranking:
    """Image `ids` with their `scores`, and by id the `records` fetched so far and the `boxes` of a region search."""

    ids: list[str] = field(default_factory=list)
    scores: FloatArray = field(default_factory=lambda: np.empty(0))
    records: dict[str, Record] = field(default_factory=dict)
    boxes: dict[str, NormalizedBox] = field(default_factory=dict)


def compute_query_vector(index: Index, query: Query) -> tuple[list[bytes], FloatArray]:
    """Return the signatures of the examples of `query` in `index`, and the one vector that combines them."""
    examples = (*query.positives, *query.negatives)
    signatures = index.vocabulary.compute_signatures([example.description for example in examples])
    vectors = index.compute_vectors(signatures)
    return signatures, combine_examples(vectors[: len(query.positives)], vectors[len(query.positives) :])


def require_criteria(*criteria: object, usage: str) -> None:
    """Raise `InputError` if all `criteria` of a search are empty. `usage` says how the caller's user gives one."""
    if not any(criteria):
        raise InputError(f"a search needs an image, text or a filter; {usage}")
