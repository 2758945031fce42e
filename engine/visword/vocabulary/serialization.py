"""The stored form of a vocabulary: safetensors with keys `COMPONENT.CHANNEL.ARRAY`, never a pickle."""

import numpy as np
import safetensors.numpy

from visword.metadata.identifiers import ID_LENGTH
from visword.metadata.recipe import Recipe
from visword.numerics.arrays import NumericArray
from visword.vocabulary.codebook import Codebook
from visword.vocabulary.metric import LinearProbe, Metric
from visword.vocabulary.product_quantizer import ProductQuantizer
from visword.vocabulary.projection import Projection
from visword.vocabulary.vocabulary import Vocabulary


def serialize_vocabulary(vocabulary: Vocabulary) -> bytes:
    """Return the arrays of `vocabulary`, without its recipe."""
    arrays: dict[str, NumericArray] = {}
    for channel, codebook in vocabulary.codebooks.items():
        arrays[f"codebooks.{channel}.centres"] = codebook.centroids
        arrays[f"codebooks.{channel}.axes"] = codebook.axes
        arrays[f"codebooks.{channel}.idf"] = codebook.idf
    for channel, projection in vocabulary.projections.items():
        arrays[f"projections.{channel}.mean"] = projection.mean
        arrays[f"projections.{channel}.axes"] = projection.axes
    for channel, quantizer in vocabulary.quantizers.items():
        arrays[f"dictionaries.{channel}.atoms"] = quantizer.centroids
    if metric := vocabulary.metric:
        arrays["metrics.0.weights"] = metric.probe.coefficients
        arrays["metrics.0.bias"] = metric.probe.intercept
        arrays["metrics.0.share"] = np.array([metric.weight])
        arrays["metrics.0.penalty"] = np.array([metric.penalty])
        arrays["metrics.0.fitted"] = np.array([int(image_id, 16) for image_id in metric.training_ids], np.uint64)
    return safetensors.numpy.save({key: np.ascontiguousarray(array) for key, array in arrays.items()})


def parse_vocabulary(recipe: Recipe, data: bytes) -> Vocabulary:
    """Return the vocabulary of `recipe` from `data`, the output of `serialize_vocabulary`."""
    arrays = safetensors.numpy.load(data)
    codebooks, projections, quantizers = {}, {}, {}
    for channel in range(len(recipe.channels)):
        if f"codebooks.{channel}.centres" in arrays:
            codebooks[channel] = Codebook(
                centroids=arrays[f"codebooks.{channel}.centres"],
                axes=arrays[f"codebooks.{channel}.axes"],
                idf=arrays[f"codebooks.{channel}.idf"],
            )
        if f"projections.{channel}.mean" in arrays:
            projections[channel] = Projection(
                mean=arrays[f"projections.{channel}.mean"], axes=arrays[f"projections.{channel}.axes"]
            )
            quantizers[channel] = ProductQuantizer(arrays[f"dictionaries.{channel}.atoms"])
    metric = None
    if "metrics.0.weights" in arrays:
        metric = Metric(
            LinearProbe(coefficients=arrays["metrics.0.weights"], intercept=arrays["metrics.0.bias"]),
            weight=float(arrays["metrics.0.share"][0]),
            penalty=float(arrays["metrics.0.penalty"][0]),
            training_ids=[f"{number:0{ID_LENGTH}x}" for number in arrays["metrics.0.fitted"].tolist()],
        )
    return Vocabulary(recipe, codebooks, projections, quantizers, metric)
