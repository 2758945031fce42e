"""Re-ranking by bin-to-bin similarities of word histograms."""

from collections.abc import Callable

import numpy as np

from visword.errors import InputError
from visword.numerics import histograms
from visword.numerics.arrays import FloatArray
from visword.ranking.batch import Batch
from visword.ranking.rerankers.registry import RerankFunction


def average_over_channels(
    query: Batch, candidates: Batch, compare: Callable[[FloatArray, FloatArray, FloatArray], FloatArray]
) -> FloatArray:
    """Return the weighted mean similarity of `query` to `candidates` over channels. An empty histogram scores 0.

    `compare` takes a channel's centroids (words, k), the query's histogram (words,) and the candidates' (n, words).
    """
    vocabulary = query.vocabulary
    blocks = vocabulary.layout.histogram_blocks
    if not blocks:
        raise InputError(
            f'the recipe "{vocabulary.recipe.name}" has no word histograms to compare; use --rerank cosine'
        )
    scores = [
        compare(vocabulary.codebooks[block.channel].centroids, query_histogram, candidate_histograms)
        * query_histogram.any()
        * candidate_histograms.any(axis=1)
        for block, (query_histogram,), candidate_histograms in zip(
            blocks, query.compute_histograms(), candidates.compute_histograms(), strict=True
        )
    ]
    return np.average(scores, axis=0, weights=[block.weight for block in blocks])


def _create_reranker(similarity: histograms.HistogramSimilarity) -> RerankFunction:
    return lambda query, candidates: average_over_channels(query, candidates, lambda _, a, b: similarity(a, b))


score_l1 = _create_reranker(histograms.compute_l1_similarity)
score_l2 = _create_reranker(histograms.compute_l2_similarity)
score_chi2 = _create_reranker(histograms.compute_chi2_similarity)
score_intersection = _create_reranker(histograms.compute_intersection)
score_bhattacharyya = _create_reranker(histograms.compute_bhattacharyya)
