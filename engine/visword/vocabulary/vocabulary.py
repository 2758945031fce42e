"""A recipe's trained quantizers: from descriptions to signatures, and from signatures to vectors.

A signature is an image's compact form. A vector is its expansion, in blocks that are each scaled to the square root
of their weight, so that the dot product of two vectors is their fused cosine.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from visword.errors import InputError
from visword.features.description import Description
from visword.features.extractor import Features
from visword.metadata.recipe import Recipe
from visword.numerics.arrays import FloatArray, IntArray
from visword.numerics.vectors import EPSILON
from visword.vocabulary.blocks import Layout, build_layout
from visword.vocabulary.codebook import Codebook
from visword.vocabulary.metric import Metric
from visword.vocabulary.product_quantizer import ProductQuantizer
from visword.vocabulary.projection import Projection, quantize_to_int8
from visword.vocabulary.signatures import decode_dense_values, decode_word_counts, encode_histogram


@dataclass(frozen=True)
class Vocabulary:
    """The dictionaries are keyed by channel index."""

    recipe: Recipe
    codebooks: dict[int, Codebook]
    projections: dict[int, Projection]
    quantizers: dict[int, ProductQuantizer]
    metric: Metric | None = None

    @functools.cached_property
    def layout(self) -> Layout:
        """The blocks of a vector."""
        return build_layout(
            [channel.weight for channel in self.recipe.channels],
            {channel: projection.axes.shape[1] for channel, projection in self.projections.items()},
            {channel: len(codebook.centroids) for channel, codebook in self.codebooks.items()},
            self.metric,
        )

    @property
    def word_count(self) -> int:
        """The number of words of all codebooks and quantizers."""
        return self.layout.histogram_length + sum(quantizer.word_count for quantizer in self.quantizers.values())

    @functools.cached_property
    def training_idf(self) -> FloatArray:
        """The idf of the histograms' words in the training sample."""
        return np.concatenate([np.empty(0, np.float32), *(codebook.idf for codebook in self.codebooks.values())])

    @functools.cached_property
    def base(self) -> "Vocabulary":
        """This vocabulary without its learned metric."""
        return replace(self, metric=None) if self.metric else self

    def compute_signatures(self, descriptions: Sequence[Description]) -> list[bytes]:
        """Return the signature of each of `descriptions`."""
        images = [description.load_features() for description in descriptions]
        codes = [self.compute_codes(channel, images) for channel in self.projections]
        dense = np.hstack([np.empty((len(images), 0), np.int8), *codes])
        histograms = [self._encode_words(channels) for channels in images]

        def concatenate_parts(dense_values: IntArray) -> list[bytes]:
            return [row.tobytes() + histogram for row, histogram in zip(dense_values, histograms, strict=True)]

        if self.metric:
            label_scores = self.metric.probe.compute_label_scores(self.base.compute_vectors(concatenate_parts(dense)))
            dense = np.hstack([dense, quantize_to_int8(label_scores)])
        return concatenate_parts(dense)

    def compute_codes(self, channel: int, images: Sequence[list[Features]]) -> IntArray:
        """Return the int8 codes (n, code_length) in `channel` for `images`, each a list of features by channel."""
        projection = self.projections[channel]
        descriptors = [channels[channel].whole for channels in images]
        if any(descriptor is None or descriptor.size != projection.mean.size for descriptor in descriptors):
            raise InputError(
                f'the extractor "{self.recipe.channels[channel].extractor}" no longer returns a global descriptor of '
                f"{projection.mean.size} values; run `visword rebuild --reread`"
            )
        return projection.encode(np.array(descriptors))

    def compute_vectors(self, signatures: Sequence[bytes], idf: FloatArray | None = None) -> FloatArray:
        """Expand `signatures` to (n, layout.length). `idf` has a value per histogram word, by default `training_idf`.

        Histograms hold √count × idf, as in Lucene's classic scoring, which limits the weight of a repeated texture.
        """
        length, dense_length = self.layout.length, self.layout.dense_length
        vectors = np.zeros((len(signatures), length), np.float32)
        vectors[:, :dense_length] = decode_dense_values(signatures, dense_length)
        rows, words, counts = decode_word_counts(signatures, dense_length)
        word_weights = self.training_idf if idf is None else idf
        vectors.ravel()[rows * length + dense_length + words] = np.sqrt(counts) * word_weights[words]
        for block in self.layout.blocks:
            values = vectors[:, block.columns]
            values *= np.sqrt(block.weight / np.maximum(np.einsum("ij,ij->i", values, values), EPSILON))[:, None]
        return vectors

    def compute_base_vectors(self, signatures: Sequence[bytes]) -> FloatArray:
        """Expand this vocabulary's `signatures` to the vectors of `base`, the input of metrics and annotators."""
        code_end, dense_end = self.base.layout.dense_length, self.layout.dense_length
        return self.base.compute_vectors([signature[:code_end] + signature[dense_end:] for signature in signatures])

    def _encode_words(self, channels: list[Features]) -> bytes:
        if not self.codebooks:
            return b""
        counts = np.zeros(self.layout.histogram_length, np.intp)
        for block in self.layout.histogram_blocks:
            words = self.codebooks[block.channel].assign_words(channels[block.channel])
            counts += np.bincount(words + block.words.start, minlength=len(counts))
        return encode_histogram(counts)
