"""The retrieval experiment: labeled images are queries, and a hit is relevant if it shares a label."""

import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from more_itertools import chunked

from visword.errors import InputError
from visword.evaluation.ground_truth import GroundTruth
from visword.evaluation.metrics import CUTOFFS, compute_metrics, interpolate_precision
from visword.evaluation.retrieval_results import EXAMPLE_HIT_COUNT, Evaluation, QueryResult
from visword.features.description import Entry
from visword.runtime.concurrency import map_concurrently
from visword.runtime.defaults import DEFAULT_HIT_COUNT
from visword.search.query import Query
from visword.search.retrieval import rank_images, search_images
from visword.search.signature_cache import SignatureCache, preload_signatures
from visword.solr.index import Index
from visword.solr.queries import LABELED, build_exclusion_filters

QueryProgress = Callable[[int, int], None]  # queries done, queries in all

TIMED_QUERY_COUNT = 30
_ENTRIES_PER_FETCH = 256


def evaluate_retrieval(
    index: Index,
    queries: Sequence[Entry] | None,
    *,
    rerank: str | None,
    depth: int,
    max_queries: int,
    progress: QueryProgress | None,
) -> Evaluation:
    """Evaluate `index`. `queries`, `rerank`, `depth`, `max_queries` and `progress` are as in `Collection.evaluate`."""
    if depth < CUTOFFS[-1]:
        raise InputError(f"depth must be >= {CUTOFFS[-1]}, got {depth}")
    if max_queries < 1:
        raise InputError(f"max_queries must be >= 1, got {max_queries}")
    images = list(index.reader.scan_records([LABELED]))
    ground_truth = GroundTruth(images, images if queries is None else [entry.record for entry in queries])
    query_rows, notes = ground_truth.select_queries(index.vocabulary.metric, max_queries)
    if (unlabeled_count := index.statistics.count_images() - len(images)) > 0:
        notes.insert(0, f"{unlabeled_count} images have no label, and are left out")

    experiment = _Experiment(index, ground_truth, queries, rerank)
    results = []
    for result in experiment.run_queries(query_rows, depth):
        results.append(result)
        if progress:
            progress(len(results), len(query_rows))
    recipe = index.settings.recipe
    name = f"{recipe.name}+{rerank}" if rerank and rerank != recipe.rerank else recipe.name
    response_ms = experiment.measure_response_ms(query_rows[:TIMED_QUERY_COUNT])
    evaluation = Evaluation(name, recipe.name, recipe.word_count, ground_truth, results, response_ms, notes)
    best, worst = evaluation.select_examples()
    evaluation.thumbnails = experiment.fetch_thumbnails(best + worst)
    return evaluation


class _Experiment:
    """Runs the queries of `ground_truth`, which are `entries` or else the images of `index`."""

    def __init__(
        self, index: Index, ground_truth: GroundTruth, entries: Sequence[Entry] | None, rerank: str | None
    ) -> None:
        self._index = index
        self._ground_truth = ground_truth
        self._entries = entries
        self._rerank = rerank

    def run_queries(self, query_rows: list[int], depth: int) -> Iterator[QueryResult]:
        cache = preload_signatures(self._index)
        queries = zip(query_rows, self._load_entries(query_rows), strict=True)
        return map_concurrently(lambda query: self._run_query(*query, depth, cache), queries)

    def measure_response_ms(self, query_rows: list[int]) -> float:
        durations = []
        for entry in self._load_entries(query_rows):
            start = time.perf_counter()
            search_images(self._index, self._build_query(entry, DEFAULT_HIT_COUNT))
            durations.append(time.perf_counter() - start)
        return 1000 * float(np.median(durations))

    def fetch_thumbnails(self, results: list[QueryResult]) -> dict[str, bytes]:
        hit_ids = [
            self._ground_truth.images[row].id for result in results for row in result.hit_rows[:EXAMPLE_HIT_COUNT]
        ]
        queries = self._load_entries([result.query_row for result in results])
        query_thumbnails = {entry.record.id: entry.description.thumbnail or b"" for entry in queries}
        return self._index.reader.fetch_thumbnails(hit_ids) | query_thumbnails

    def _run_query(self, query_row: int, entry: Entry, depth: int, cache: SignatureCache | None) -> QueryResult:
        ranking = rank_images(self._index, self._build_query(entry, depth), cache)
        image_rows = self._ground_truth.image_rows  # it lacks the images that were added during the experiment
        hit_rows = np.array([image_rows[image_id] for image_id in ranking.ids if image_id in image_rows], np.int32)
        is_eligible, is_relevant = self._ground_truth.judge_images(query_row)
        ranks, relevant_count = np.flatnonzero(is_relevant[hit_rows]) + 1, max(1, int(is_relevant.sum()))
        metrics = compute_metrics(ranks, relevant_count, len(hit_rows), int(is_eligible.sum()))
        return QueryResult(entry.record, query_row, hit_rows, metrics, interpolate_precision(ranks, relevant_count))

    def _build_query(self, entry: Entry, k: int) -> Query:
        filters = [LABELED, *build_exclusion_filters([entry.record.id], [entry.record.group])]
        return Query([entry], k=k, rerank=self._rerank, filters=filters)

    def _load_entries(self, query_rows: list[int]) -> Iterator[Entry]:
        for rows in chunked(query_rows, _ENTRIES_PER_FETCH):
            if self._entries is None:
                yield from self._index.reader.load_entries([self._ground_truth.queries[row].id for row in rows])
            else:
                yield from (self._entries[row] for row in rows)
