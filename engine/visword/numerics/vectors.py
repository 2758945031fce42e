"""Normalization, distances, top-k selection, PCA and k-means on row vectors."""

import warnings

import numpy as np

from visword.numerics.arrays import FloatArray, IntArray, NumericArray

EPSILON = 1e-20  # lower bound of a divisor

_BUCKET_SIZE = 8
_MIN_BUCKETS_PER_RESULT = 16
_SVD_ITERATIONS = 3
_SVD_OVERSAMPLES = 32
_MIN_RELATIVE_SINGULAR_VALUE = 1e-4
_SEED_CANDIDATES_PER_CENTROID = 8


def l2_normalize(vectors: NumericArray) -> FloatArray:
    """Scale `vectors` (..., d) to unit length, as float32. A zero vector stays zero."""
    values = vectors.astype(np.float32, copy=False)
    return values / np.maximum(np.sqrt(np.einsum("...i,...i", values, values))[..., None], np.float32(EPSILON))


def compute_squared_distances(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return the (m, n) squared Euclidean distances between the rows of `a` (m, d) and `b` (n, d)."""
    return np.maximum(np.einsum("ij,ij->i", a, a)[:, None] - 2 * a @ b.T + np.einsum("ij,ij->i", b, b), 0)


def compute_rms_radius(vectors: FloatArray) -> float:
    """Return the root mean square distance of `vectors` (n, d) from their mean, or 1 if they are all equal."""
    return float(np.sqrt(vectors.var(axis=0).sum())) or 1.0


def select_top_k(values: NumericArray, k: int) -> IntArray:
    """Return the indices (..., min(k, n)) of the `k` largest of `values` (..., n), in descending order."""
    k, bucket_count = min(k, values.shape[-1]), values.shape[-1] // _BUCKET_SIZE
    if (
        values.ndim == 2
        and len(values) > _BUCKET_SIZE
        and values.shape[1] == _BUCKET_SIZE * bucket_count
        and bucket_count > _MIN_BUCKETS_PER_RESULT * k
    ):
        # The top k values lie in the k buckets with the largest maxima, and a maximum is cheaper than a partition.
        buckets = select_top_k(values.reshape(len(values), _BUCKET_SIZE, bucket_count).max(axis=1), k)
        members = (buckets[:, None] + bucket_count * np.arange(_BUCKET_SIZE)[:, None]).reshape(len(values), -1)
        return np.take_along_axis(members, select_top_k(np.take_along_axis(values, members, 1), k), 1)
    indices = np.argpartition(values, -k, axis=-1)[..., values.shape[-1] - k :]
    return np.take_along_axis(indices, np.argsort(-np.take_along_axis(values, indices, -1), kind="stable"), -1)


def compute_principal_axes(centered: FloatArray, count: int) -> FloatArray:
    """Return up to `count` principal axes of the zero-mean rows of `centered` (n, d), as columns (d, count)."""
    from sklearn.utils.extmath import randomized_svd

    _, singular_values, axes = randomized_svd(
        centered, min(count, *centered.shape), n_iter=_SVD_ITERATIONS, n_oversamples=_SVD_OVERSAMPLES, random_state=0
    )
    return axes[singular_values > _MIN_RELATIVE_SINGULAR_VALUE * singular_values[0]].T.astype(np.float32)


def train_centroids(vectors: FloatArray, count: int, seed: int, *, iterations: int = 12) -> FloatArray:
    """Return up to `count` k-means centroids (count, d) of `vectors` (n, d), after at most `iterations` steps.

    The initial centroids are distinct rows, drawn with `seed`.
    """
    from sklearn.cluster import KMeans

    rng = np.random.default_rng(seed)
    distinct = np.unique(vectors[rng.permutation(len(vectors))[: _SEED_CANDIDATES_PER_CENTROID * count]], axis=0)
    initial = distinct[rng.permutation(len(distinct))[:count]]
    with warnings.catch_warnings(action="ignore"):  # about duplicate points
        model = KMeans(len(initial), init=initial, n_init=1, max_iter=iterations).fit(vectors)
    return model.cluster_centers_.astype(np.float32)
