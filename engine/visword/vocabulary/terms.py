"""The weighted visual words of documents and of queries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visword.numerics.arrays import FloatArray, IntArray
from visword.numerics.vectors import l2_normalize, select_top_k
from visword.vocabulary.blocks import Block, BlockKind
from visword.vocabulary.vocabulary import Vocabulary

CODE_WORDS_PER_DOCUMENT = 32
CODE_WORDS_PER_QUERY = 64
LABEL_WORDS = 8
FREQUENCY_SCALE = 1000  # term frequencies are integers


class BlockFrequencies(NamedTuple):
    """The term frequencies of one block in coordinate format, sorted by row."""

    block: Block
    rows: IntArray
    words: IntArray
    frequencies: IntArray


def compute_term_frequencies(vocabulary: Vocabulary, signatures: Sequence[bytes]) -> list[BlockFrequencies]:
    """Return the term frequencies of the images with `signatures`, for each block of `vocabulary`.

    They are divided by the image's norm, so that the sum of boost × frequency is proportional to a cosine.
    """
    vectors = vocabulary.compute_vectors(signatures)
    results = []
    for block in vocabulary.layout.blocks:
        rows, words, values = _select_words(vocabulary, block, vectors, CODE_WORDS_PER_DOCUMENT)
        if block.kind is BlockKind.HISTOGRAM:
            values = values / vocabulary.codebooks[block.channel].idf[words]
        frequencies = np.maximum(1, np.rint(values * FREQUENCY_SCALE)).astype(np.intp)
        results.append(BlockFrequencies(block, rows, words, frequencies))
    return results


def compute_query_boosts(
    vocabulary: Vocabulary, vector: FloatArray, idf: FloatArray, pruned_fraction: float
) -> dict[str, float]:
    """Return the boost of each term of a query.

    Args:
        vocabulary: The vocabulary that produced `vector`.
        vector: (layout.length,) query vector.
        idf: A value per histogram word.
        pruned_fraction: Each histogram loses its weakest words, up to this fraction of its squared norm.
    """
    boosts: dict[str, float] = {}
    for block in vocabulary.layout.blocks:
        if not block.is_searchable:
            continue
        _, words, values = _select_words(vocabulary, block, vector[None], CODE_WORDS_PER_QUERY)
        if block.kind is BlockKind.HISTOGRAM:
            order = np.argsort(values)
            retained = order[np.cumsum(np.square(values[order])) >= pruned_fraction]
            words, values = words[retained], values[retained] * idf[block.words][words[retained]]
        prefix, weight = block.prefix, block.weight
        boosts |= {
            f"{prefix}{word}": weight * value for word, value in zip(words.tolist(), values.tolist(), strict=True)
        }
    return boosts


def _select_words(
    vocabulary: Vocabulary, block: Block, vectors: FloatArray, code_word_count: int
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the positive (row, word, value) of `block` in `vectors`, after normalizing the block."""
    normalized = l2_normalize(vectors[:, block.columns])
    if block.kind is BlockKind.HISTOGRAM:
        rows, columns = np.nonzero(normalized > 0)
        return rows, columns, normalized[rows, columns]
    if block.kind is BlockKind.CODE:
        words, values = vocabulary.quantizers[block.channel].assign_words(normalized, code_word_count)
    else:
        words = select_top_k(normalized, LABEL_WORDS)
        values = np.take_along_axis(normalized, words, axis=1)
    rows, columns = np.nonzero(values > 0)
    return rows, words[rows, columns], values[rows, columns]
