import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, ndcg_score

from visword.evaluation import metrics


@given(st.lists(st.booleans(), min_size=2, max_size=300).filter(any))
def test_metrics_equal_scikit_learns(relevant):
    ranks, scores = np.flatnonzero(relevant) + 1, -np.arange(len(relevant))
    values = metrics.compute_metrics(ranks, len(ranks), len(relevant), len(relevant))
    assert values["map"] == pytest.approx(average_precision_score(relevant, scores))
    assert values["ndcg"] == pytest.approx(ndcg_score([relevant], [scores]))
    assert (values["normalised_rank"] == 0) == all(relevant[: len(ranks)])
    curve = metrics.interpolate_precision(ranks, len(ranks))
    assert np.all(np.diff(curve) <= 0)
    assert curve[-1] == pytest.approx(len(ranks) / ranks[-1])


def test_the_bootstrap_interval_resamples_groups():
    values, classes = np.repeat(np.random.default_rng(0).normal(size=10), 50), np.ones((500, 1), bool)
    by_group, by_image = (
        np.ptp(metrics.compute_bootstrap_interval(values, classes, groups))
        for groups in (np.arange(500) // 50, np.arange(500))
    )
    assert by_group == pytest.approx(by_image * 50**0.5, rel=0.2)
    assert metrics.compute_bootstrap_interval(values, classes, np.zeros(500)) is None
