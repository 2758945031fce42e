import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial import distance
from sklearn.metrics.pairwise import additive_chi2_kernel

from visword.numerics import histograms


@given(arrays(np.int64, (2, 12), elements=st.integers(0, 50)).filter(lambda rows: rows.any(axis=1).all()))
def test_histogram_measures_equal_scipys(counts):
    a, b = histograms.l1_normalize(counts.astype(float))
    assert histograms.compute_cosine(a, b) == pytest.approx(1 - distance.cosine(a, b), abs=1e-6)
    assert (
        histograms.compute_l1_similarity(a, b)
        == pytest.approx(1 - distance.cityblock(a, b) / 2)
        == histograms.compute_intersection(a, b)
    )
    assert histograms.compute_l2_similarity(a, b) == pytest.approx(1 - distance.euclidean(a, b) / 2**0.5)
    assert histograms.compute_chi2_similarity(a, b) == pytest.approx(1 + additive_chi2_kernel([a], [b])[0, 0] / 2)
    assert histograms.compute_bhattacharyya(a, b) == pytest.approx(1 - distance.sqeuclidean(a**0.5, b**0.5) / 2)
