"""The input of a re-ranker."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from visword.features.description import Entry
from visword.numerics.arrays import FloatArray
from visword.numerics.histograms import l1_normalize
from visword.vocabulary.signatures import decode_word_counts
from visword.vocabulary.vocabulary import Vocabulary


@dataclass
class Batch:
    """A query or its candidates. `load_entries` is called only if the re-ranker reads `entries`."""

    vocabulary: Vocabulary
    signatures: Sequence[bytes]
    vectors: FloatArray  # (n, layout.length)
    load_entries: Callable[[], list[Entry]]

    @functools.cached_property
    def entries(self) -> list[Entry]:
        """The records and descriptions of the images."""
        return self.load_entries()

    def compute_histograms(self) -> list[FloatArray]:
        """Return the L1-normalized word counts (n, words) of each histogram block."""
        layout = self.vocabulary.layout
        histograms = np.zeros((len(self.signatures), layout.histogram_length), np.float32)
        rows, words, counts = decode_word_counts(self.signatures, layout.dense_length)
        histograms[rows, words] = counts
        return [l1_normalize(histograms[:, block.words]) for block in layout.histogram_blocks]
