"""Training a vocabulary on a sample of images."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from more_itertools import chunked

from visword.errors import InputError
from visword.features.description import Description
from visword.features.extractor import Features
from visword.metadata.recipe import Recipe
from visword.numerics.arrays import FloatArray, IntArray
from visword.vocabulary.codebook import Codebook, compute_idf, train_codebook
from visword.vocabulary.product_quantizer import ProductQuantizer, train_quantizer
from visword.vocabulary.projection import train_projection
from visword.vocabulary.vocabulary import Vocabulary

TRAINING_SAMPLE_SIZE = 2000  # images; codebooks and projections gain nothing from more
DESCRIPTORS_PER_WORD = 100  # k-means gains nothing from more
IDF_SAMPLE_SIZE = 500
_ENCODING_BATCH_SIZE = 256


def train_vocabulary(
    recipe: Recipe, sample: Sequence[Description], quantizer_sample: Iterable[Description] = ()
) -> Vocabulary:
    """Fit a vocabulary for `recipe` to `sample`.

    Product quantizers grow with the collection, so they are also fitted to the further images in `quantizer_sample`.
    """
    local_samples, global_samples = _sample_descriptors(recipe, sample)
    codebooks, projections = {}, {}
    for index, channel in enumerate(recipe.channels):
        local_sample, global_sample = local_samples[index], global_samples[index]
        local_shapes = {features.descriptors.shape[1:] for features in local_sample if len(features.descriptors)}
        for shapes in (local_shapes, {descriptor.shape for descriptor in global_sample}):
            if len(shapes) > 1:
                raise InputError(
                    f'the extractor "{channel.extractor}" must return descriptors of one length for all images, '
                    f"got shapes {sorted(shapes)[:3]}"
                )
        if local_shapes:
            codebooks[index] = train_codebook(local_sample, channel, recipe.seed)
        if global_sample:
            projections[index] = train_projection(np.stack(global_sample), recipe.seed)
    _fit_idf(codebooks, sample[:IDF_SAMPLE_SIZE])
    vocabulary = Vocabulary(recipe, codebooks, projections, quantizers={})
    return replace(vocabulary, quantizers=_train_quantizers(vocabulary, itertools.chain(sample, quantizer_sample)))


def _sample_descriptors(
    recipe: Recipe, sample: Sequence[Description]
) -> tuple[list[list[Features]], list[list[FloatArray]]]:
    """Return, by channel, a random subset of each image's local descriptors, and the global descriptors."""
    rng = np.random.default_rng(recipe.seed)
    local_samples: list[list[Features]] = [[] for _ in recipe.channels]
    global_samples: list[list[FloatArray]] = [[] for _ in recipe.channels]
    for description in sample:
        for channel, features in enumerate(description.load_features()):
            quota = math.ceil(recipe.channels[channel].words * DESCRIPTORS_PER_WORD / len(sample))
            rows = rng.permutation(len(features.descriptors))[:quota]
            local_samples[channel].append(Features(features.descriptors[rows], features.positions[rows]))
            if features.whole is not None:
                global_samples[channel].append(features.whole)
    return local_samples, global_samples


def _fit_idf(codebooks: dict[int, Codebook], sample: Sequence[Description]) -> None:
    document_frequencies = {channel: np.zeros(len(codebook.centroids)) for channel, codebook in codebooks.items()}
    for channels in map(Description.load_features, sample):
        for channel, codebook in codebooks.items():
            document_frequencies[channel][codebook.assign_words(channels[channel])] += 1  # once per distinct word
    for channel, codebook in codebooks.items():
        codebook.idf = compute_idf(document_frequencies[channel], len(sample))


def _train_quantizers(vocabulary: Vocabulary, descriptions: Iterable[Description]) -> dict[int, ProductQuantizer]:
    if not vocabulary.projections:
        return {}
    codes: dict[int, list[IntArray]] = {channel: [] for channel in vocabulary.projections}
    for images in chunked(map(Description.load_features, descriptions), _ENCODING_BATCH_SIZE):
        for channel, batches in codes.items():
            batches.append(vocabulary.compute_codes(channel, images))
    return {channel: train_quantizer(np.vstack(batches), vocabulary.recipe.seed) for channel, batches in codes.items()}
