"""2PKNN (Verma and Jawahar 2012), with block weights from large-margin metric learning."""

import numpy as np

from visword.annotation.methods.base import Method, Parameters
from visword.annotation.neighbors import Neighbors
from visword.numerics.arrays import BoolArray, FloatArray
from visword.numerics.classification import softmax
from visword.numerics.vectors import select_top_k

NEIGHBORS_PER_LABEL = 3  # the paper's K1
TRIPLET_NEIGHBOR_COUNT = 5  # targets, and impostors, per query
MARGIN_SCALE = 10
PULL_WEIGHT = 0.1
MAX_ITERATIONS = 15
DECAY_RATES = (5, 10, 20)  # of a neighbor's weight with its distance
_MASKED_LOGIT = -1e9


def _fit_parameters(neighbors: Neighbors, y_true: BoolArray) -> Parameters:
    block_weights = _fit_block_weights(neighbors, y_true)
    labels_per_image = round(y_true.sum(axis=1).mean())

    def compute_precision(parameters: Parameters) -> float:
        predicted = select_top_k(_score_labels(neighbors, parameters), labels_per_image)
        return float(np.take_along_axis(y_true, predicted, axis=1).mean())

    return max(({"weights": block_weights * rate} for rate in DECAY_RATES), key=compute_precision)


def _fit_block_weights(neighbors: Neighbors, y_true: BoolArray) -> FloatArray:
    """Return weights on the simplex that keep targets, which share a label, nearer than impostors, which do not."""
    from scipy.optimize import minimize

    overlap = neighbors.sum_by_neighbor(y_true) / np.maximum(neighbors.pool_labels.sum(axis=1)[neighbors.indices], 1)
    is_impostor = (overlap == 0) & neighbors.is_valid
    targets, impostors = (
        select_top_k(-np.where(mask, neighbors.compute_distances(), np.inf), TRIPLET_NEIGHBOR_COUNT)
        for mask in (overlap > 0, is_impostor)
    )
    pull_costs = np.take_along_axis(overlap, targets, axis=1)
    push_costs = pull_costs[..., None] * np.take_along_axis(is_impostor, impostors, axis=1)[:, None]
    target_distances, impostor_distances = (
        np.take_along_axis(neighbors.block_distances, slots[..., None], axis=1) for slots in (targets, impostors)
    )
    differences = target_distances[:, :, None] - impostor_distances[:, None]

    def compute_loss(weights: FloatArray) -> float:
        push = np.sum(push_costs * np.maximum(0, 1 + MARGIN_SCALE * differences @ weights))
        return float(push + PULL_WEIGHT * np.sum(pull_costs * (target_distances @ weights))) / neighbors.query_count

    return minimize(
        compute_loss,
        neighbors.block_weights.astype(float),
        bounds=[(0, 1)] * len(neighbors.blocks),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        options={"maxiter": MAX_ITERATIONS},
    ).x


def _score_labels(neighbors: Neighbors, parameters: Parameters) -> FloatArray:
    """Select each label's nearest neighbors, which balances rare and frequent labels, and let those vote."""
    distances = neighbors.compute_distances(parameters["weights"])
    queries, slots, labels = neighbors.label_occurrences
    keys = queries * neighbors.label_count + labels
    order = np.argsort(keys + distances[queries, slots] / (distances[neighbors.is_valid].max(initial=0) + 1))
    ranks_within_label = np.arange(len(order)) - np.searchsorted(keys[order], keys[order])
    selected = order[ranks_within_label < NEIGHBORS_PER_LABEL]
    is_selected = np.zeros(distances.shape, bool)
    is_selected[queries[selected], slots[selected]] = True
    return neighbors.sum_by_label(softmax(np.where(is_selected, -distances, _MASKED_LOGIT)))


TWO_PASS_KNN = Method(_score_labels, _fit_parameters)
