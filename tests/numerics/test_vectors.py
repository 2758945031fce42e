import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from visword.numerics.vectors import select_top_k


@given(
    st.integers(0, 2**32), st.integers(1, 20), st.sampled_from([5, 1024, 1027, 4096]), st.integers(1, 12), st.booleans()
)
def test_select_top_k_equals_a_full_sort(seed, height, width, count, ties):
    rows = np.random.default_rng(seed).standard_normal((height, width)).round(0 if ties else 9)
    chosen = select_top_k(rows, count)
    assert np.array_equal(np.take_along_axis(rows, chosen, 1), np.sort(rows)[:, ::-1][:, :count])
    assert all(len(set(row)) == len(row) for row in chosen.tolist())
