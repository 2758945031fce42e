"""Retrieval metrics of one query, as trec_eval defines them, and their confidence intervals."""

import numpy as np

from visword.numerics.arrays import BoolArray, FloatArray, IntArray

CUTOFFS = (10, 20, 50, 100)
RECALL_LEVELS = np.linspace(0, 1, 11)
METRIC_NAMES = (*(f"{kind}@{k}" for kind in "pr" for k in CUTOFFS), "map", "ndcg", "normalised_rank")
METRIC_DECIMALS = 4
BOOTSTRAP_SAMPLES = 2000
INTERVAL_QUANTILES = (0.025, 0.975)


def compute_metrics(ranks: IntArray, relevant_count: int, retrieved_count: int, image_count: int) -> dict[str, float]:
    """Return the value of each of `METRIC_NAMES`.

    Args:
        ranks: Ascending ranks, from 1, of the relevant images that were retrieved.
        relevant_count: The number of relevant images in the collection.
        retrieved_count: The length of the result list.
        image_count: The number of images that the query could retrieve.
    """
    hit_counts = {k: np.count_nonzero(ranks <= k) for k in CUTOFFS}
    # For the normalized rank of Müller et al., a missed image takes the mean rank of those not retrieved.
    rank_sum = ranks.sum() + (relevant_count - len(ranks)) * (retrieved_count + 1 + image_count) / 2
    return {
        **{f"p@{k}": count / k for k, count in hit_counts.items()},
        **{f"r@{k}": count / relevant_count for k, count in hit_counts.items()},
        "map": float(np.sum(np.arange(1, len(ranks) + 1) / ranks) / relevant_count),
        "ndcg": float(np.sum(1 / np.log2(ranks + 1)) / np.sum(1 / np.log2(np.arange(relevant_count) + 2))),
        "normalised_rank": float(
            (rank_sum - relevant_count * (relevant_count + 1) / 2) / (image_count * relevant_count)
        ),
    }


def interpolate_precision(ranks: IntArray, relevant_count: int) -> FloatArray:
    """Return the interpolated precision at `RECALL_LEVELS`. `ranks` and `relevant_count` are as above."""
    hit_counts = np.arange(1, len(ranks) + 1)
    interpolated = np.append(np.maximum.accumulate((hit_counts / ranks)[::-1])[::-1], 0)
    return interpolated[np.searchsorted(hit_counts / relevant_count, RECALL_LEVELS - 1e-9)]


def compute_bootstrap_interval(values: FloatArray, classes: BoolArray, groups: IntArray) -> tuple[float, float] | None:
    """Return the 95% interval of the macro average of `values` (n,) over `classes` (n, class_count).

    Whole `groups` (n,) are resampled, because a patient's frames are not independent. One group gives None.
    """
    _, group_indices = np.unique(groups, return_inverse=True)
    group_count = group_indices.max() + 1
    if group_count < 2:
        return None
    sums, sizes = np.zeros((2, group_count, classes.shape[1]))
    np.add.at(sums, group_indices, classes * values[:, None])
    np.add.at(sizes, group_indices, classes)
    uniform = np.full(group_count, 1 / group_count)
    multiplicities = np.random.default_rng(0).multinomial(group_count, uniform, BOOTSTRAP_SAMPLES).astype(float)
    class_sizes = multiplicities @ sizes
    means = (multiplicities @ sums / np.maximum(class_sizes, 1)).sum(axis=1) / (class_sizes > 0).sum(axis=1)
    low, high = np.quantile(means, INTERVAL_QUANTILES)
    return float(low), float(high)
