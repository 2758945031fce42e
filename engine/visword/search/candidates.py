"""Candidate retrieval: which words to query, how many candidates to request, and how to filter."""

import math
from collections.abc import Sequence

from visword.numerics.arrays import FloatArray
from visword.solr.index import Index
from visword.solr.matcher import Candidate, CandidateFields
from visword.solr.queries import build_word_query
from visword.vocabulary.terms import compute_query_boosts

SMALL_COLLECTION_SIZE = 10_000  # up to this many images, a query uses all its words and a fixed candidate count
EXTRA_CANDIDATES = 110  # beyond k
CANDIDATE_GROWTH_EXPONENT = 0.4  # of the collection's size relative to SMALL_COLLECTION_SIZE
MAX_RELATIVE_SIZE = 1000
MAX_PRUNED_FRACTION = 0.12  # of a histogram's squared norm; those weakest words hold nearly half of the postings
POST_FILTER_MIN_FRACTION = 0.05  # a more selective filter is faster as the leading clause

_DEFAULT_FIELDS = CandidateFields()


def compute_candidate_count(index: Index, k: int, effort: float, filters: Sequence[str] = ()) -> int:
    """Return the number of candidates to re-rank for `k` hits in `index`, at `effort` and under `filters`."""
    # The geometric mean: a filter reduces the candidate set, but also the term overlap of the nearest neighbors.
    effective_size = math.sqrt(index.statistics.count_images() * _estimate_filtered_count(index, filters))
    relative_size = min(max(1, effective_size / SMALL_COLLECTION_SIZE), MAX_RELATIVE_SIZE)
    return max(k, round(effort * (k + EXTRA_CANDIDATES * relative_size**CANDIDATE_GROWTH_EXPONENT)))


def build_vector_query(index: Index, vector: FloatArray, effort: float = 1.0, *, use_metric: bool = True) -> str:
    """Return the word query for `vector` in `index`. An `effort` above 1 prunes fewer words.

    Without `use_metric`, `vector` is a base vector, and the learned metric's words are not used.
    """
    vocabulary = index.vocabulary if use_metric else index.vocabulary.base
    idf = index.statistics.idf if use_metric else vocabulary.training_idf
    decades = math.log10(max(1, index.statistics.count_images() / SMALL_COLLECTION_SIZE))
    pruned_fraction = MAX_PRUNED_FRACTION * min(1, decades) / max(1, effort) ** 2
    return build_word_query(compute_query_boosts(vocabulary, vector, idf, pruned_fraction))


def find_candidates(
    index: Index, query: str, count: int, filters: Sequence[str], fields: CandidateFields = _DEFAULT_FIELDS
) -> list[Candidate]:
    """Return the `fields` of the best `count` matches of `query` and `filters` in `index`.

    If fewer images share a word with the query, others fill the list.
    """
    min_count = POST_FILTER_MIN_FRACTION * index.statistics.count_images()
    post_filter = bool(filters) and _estimate_filtered_count(index, filters) > min_count
    candidates = index.matcher.match_words(query, count, filters, fields, post_filter=post_filter)
    if len(candidates) < count and len(candidates) < index.statistics.count_images(filters):
        matched_ids = {candidate.id for candidate in candidates}
        others = [
            other for other in index.matcher.list_candidates(count, filters, fields) if other.id not in matched_ids
        ]
        candidates += others[: count - len(candidates)]
    return candidates


def find_nearest(
    index: Index,
    vector: FloatArray,
    k: int,
    filters: Sequence[str],
    effort: float = 1.0,
    *,
    fields: CandidateFields = _DEFAULT_FIELDS,
    use_metric: bool = True,
) -> list[Candidate]:
    """Return the candidates for the `k` nearest neighbors of `vector`.

    `index`, `filters`, `effort`, `fields` and `use_metric` are as for the functions above.
    """
    query = build_vector_query(index, vector, effort, use_metric=use_metric)
    return find_candidates(index, query, compute_candidate_count(index, k, effort, filters), filters, fields)


def _estimate_filtered_count(index: Index, filters: Sequence[str]) -> int:
    """Count the matches of `filters`, unless the collection is too small for the request to pay off."""
    image_count = index.statistics.count_images()
    return index.statistics.count_images(filters) if image_count > 2 * SMALL_COLLECTION_SIZE else image_count
