"""Clustering of near-duplicate icons by sorted hashes, without comparing all pairs."""

import math

import numpy as np

from visword.numerics.arrays import FloatArray, IntArray
from visword.ranking.near_duplicates import compute_bandpass_descriptors
from visword.vocabulary.perceptual_hash import BAND_BITS, compute_band_hashes, decode_icons, generate_orientations

MAX_HAMMING_DISTANCE = 2  # in the band after the one that is equal
_PROBE_OFFSETS = np.arange(-2, 2)  # in sorted order; bounds the work when thousands of frames share a band
_ICONS_PER_CHUNK = 512
_PAIRS_PER_CHUNK = 4096
_ROUNDING_TOLERANCE = 1e-5


def cluster_icons(icons: list[bytes], threshold: float) -> IntArray:
    """Return a cluster index for each of `icons`. A band-pass cosine of at least `threshold` links two icons."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    def load_icons(rows: IntArray) -> FloatArray:
        return decode_icons(*[icons[row] for row in rows])

    chunks = np.array_split(np.arange(len(icons)), math.ceil(len(icons) / _ICONS_PER_CHUNK))
    keys = np.concatenate([_compute_sort_keys(load_icons(chunk)) for chunk in chunks])
    order = np.argsort(keys.ravel(), kind="stable")
    sorted_keys, key_rows = keys.ravel()[order], order // keys.shape[1]
    edges = [np.empty((2, 0), np.intp)]
    for chunk in chunks:
        probes = generate_orientations(load_icons(chunk))
        probe_indices, match_rows = _find_hash_matches(_compute_sort_keys(probes), sorted_keys, key_rows, len(icons))
        probe_rows = chunk[probe_indices % len(chunk)]
        pairs = np.flatnonzero(probe_rows != match_rows)
        for start in range(0, len(pairs), _PAIRS_PER_CHUNK):
            batch = pairs[start : start + _PAIRS_PER_CHUNK]
            unique_probes, probe_inverse = np.unique(probe_indices[batch], return_inverse=True)
            unique_matches, match_inverse = np.unique(match_rows[batch], return_inverse=True)
            cosines = np.einsum(
                "ij,ij->i",
                compute_bandpass_descriptors(probes[unique_probes])[probe_inverse],
                compute_bandpass_descriptors(load_icons(unique_matches))[match_inverse],
            )
            verified = batch[cosines >= threshold - _ROUNDING_TOLERANCE]
            edges.append(np.array([probe_rows[verified], match_rows[verified]]))
    coordinates = np.hstack(edges)
    graph = coo_array((np.ones(coordinates.shape[1], bool), coordinates), (len(icons), len(icons)))
    return connected_components(graph, directed=False)[1]


def _compute_sort_keys(icons: FloatArray) -> IntArray:
    """Append the next band's bits to each band hash, so that near-duplicates sort together within an equal band."""
    hashes = compute_band_hashes(icons)
    return hashes << BAND_BITS | np.roll(hashes, -1, axis=1) & (1 << BAND_BITS) - 1


def _find_hash_matches(
    probe_keys: IntArray, sorted_keys: IntArray, key_rows: IntArray, icon_count: int
) -> tuple[IntArray, IntArray]:
    """Return the distinct (probe, icon) pairs with one equal band and a nearly equal next band."""
    positions = (np.searchsorted(sorted_keys, probe_keys)[..., None] + _PROBE_OFFSETS).clip(0, len(sorted_keys) - 1)
    differences = sorted_keys[positions] ^ probe_keys[..., None]
    is_match = (differences >> BAND_BITS == 0) & (np.bitwise_count(differences) <= MAX_HAMMING_DISTANCE)
    return np.divmod(np.unique(np.nonzero(is_match)[0] * icon_count + key_rows[positions[is_match]]), icon_count)
