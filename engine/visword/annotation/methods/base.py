"""The interface of an annotation method, and late fusion of any method."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from visword.annotation.neighbors import Neighbors
from visword.numerics.arrays import BoolArray, FloatArray, NumericArray

Parameters = dict[str, NumericArray]  # its keys are stored


class Method(NamedTuple):
    """`fit` takes neighbors and their queries' labels (q, labels). `score` takes its result, and gives (q, labels)."""

    score: Callable[[Neighbors, Parameters], FloatArray]
    fit: Callable[[Neighbors, BoolArray], Parameters] | None = None


def nest_parameters(parameters_by_prefix: Mapping[str, Parameters]) -> Parameters:
    """Merge `parameters_by_prefix` under keys of the form `prefix/key`."""
    return {
        f"{prefix}/{key}": array
        for prefix, parameters in parameters_by_prefix.items()
        for key, array in parameters.items()
    }


def select_parameters(parameters: Parameters, prefix: str) -> Parameters:
    """Return those of `parameters` that were nested under `prefix`."""
    return {key.partition("/")[2]: array for key, array in parameters.items() if key.partition("/")[0] == prefix}


def create_late_fusion(method: Method) -> Method:
    """Return the method that runs `method` on each block alone, and averages the scores by block weight."""

    def score_blocks(neighbors: Neighbors, parameters: Parameters) -> FloatArray:
        scores = [
            method.score(neighbors.select_block(index), select_parameters(parameters, str(index)))
            for index in range(len(neighbors.blocks))
        ]
        return np.average(scores, axis=0, weights=neighbors.block_weights)

    def fit_blocks(neighbors: Neighbors, y_true: BoolArray) -> Parameters:
        assert method.fit
        indices = range(len(neighbors.blocks))
        return nest_parameters({str(index): method.fit(neighbors.select_block(index), y_true) for index in indices})

    return Method(score_blocks, fit_blocks if method.fit else None)
