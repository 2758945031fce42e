"""The byte format of a signature: the dense int8 values, then (word, count) pairs of little-endian uint16."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visword.numerics.arrays import FloatArray, IntArray

_PAIR_TYPE = np.dtype("<u2")
_MAX_COUNT = np.iinfo(_PAIR_TYPE).max


class WordCounts(NamedTuple):
    """Sparse histograms in coordinate format, sorted by row."""

    rows: IntArray
    words: IntArray
    counts: FloatArray


def encode_histogram(counts: IntArray) -> bytes:
    """Return the sparse part of a signature for the dense histogram `counts` (words,)."""
    words = np.flatnonzero(counts)
    return np.column_stack([words, np.minimum(counts[words], _MAX_COUNT)]).astype(_PAIR_TYPE).tobytes()


def decode_dense_values(signatures: Sequence[bytes], dense_length: int) -> IntArray:
    """Return the first `dense_length` values of each of `signatures`, as rows."""
    data = b"".join([signature[:dense_length] for signature in signatures])
    return np.frombuffer(data, np.int8).reshape(len(signatures), dense_length)


def decode_word_counts(signatures: Sequence[bytes], dense_length: int) -> WordCounts:
    """Return the histograms of `signatures`, which follow `dense_length` bytes."""
    sparse_parts = [signature[dense_length:] for signature in signatures]
    pairs = np.frombuffer(b"".join(sparse_parts), _PAIR_TYPE).reshape(-1, 2)
    pair_size = 2 * _PAIR_TYPE.itemsize
    rows = np.repeat(np.arange(len(signatures)), [len(part) // pair_size for part in sparse_parts])
    return WordCounts(rows, pairs[:, 0].astype(np.intp), pairs[:, 1].astype(np.float32))
