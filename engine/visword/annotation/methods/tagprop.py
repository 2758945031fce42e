"""TagProp σML (Guillaumin et al. 2009): block weights by maximum likelihood, then a sigmoid per label."""

import numpy as np

from visword.annotation.methods.base import Method, Parameters
from visword.annotation.neighbors import Neighbors
from visword.numerics.arrays import BoolArray, FloatArray
from visword.numerics.classification import sigmoid, softmax

LABEL_NOISE = 1e-3  # the paper's ε
INITIAL_WEIGHT_SCALE = 10
MAX_BLOCK_WEIGHT = 100
MAX_WEIGHT_ITERATIONS = 8
SIGMOID_PENALTY = np.diag([0.02, 0.001])  # on slope and intercept
NEWTON_ITERATIONS = 10
MAX_NEWTON_STEP = 20


def compute_likelihood_loss(
    block_weights: FloatArray, neighbors: Neighbors, y_true: BoolArray, costs: FloatArray
) -> tuple[float, FloatArray]:
    """Return the negative log-likelihood of `y_true` (q, labels), and its gradient in `block_weights` (blocks,).

    `neighbors` are those of the q queries, and `costs` (q, labels) weighs each term.
    """
    attention = softmax(-neighbors.compute_distances(block_weights))
    probabilities = neighbors.sum_by_label(attention) * (1 - 2 * LABEL_NOISE) + LABEL_NOISE
    vote_gradient = (1 - 2 * LABEL_NOISE) * costs * np.where(y_true, -1 / probabilities, 1 / (1 - probabilities))
    weighted = attention * neighbors.sum_by_neighbor(vote_gradient)
    logit_gradient = weighted - attention * weighted.sum(axis=1, keepdims=True)
    loss = -np.sum(costs * np.log(np.where(y_true, probabilities, 1 - probabilities)))
    return float(loss), -np.einsum("qm,qmb->b", logit_gradient, neighbors.block_distances)


def compute_sigmoid_derivatives(
    coefficients: FloatArray, votes: FloatArray, y_true: BoolArray, costs: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the gradient (labels, 2) and Hessian (labels, 2, 2) of each label's penalized logistic loss.

    `coefficients` (labels, 2) are slopes and intercepts. `votes`, `y_true` and `costs` are (q, labels).
    """
    inputs = np.stack([votes.T, np.ones_like(votes.T)], axis=-1)
    probabilities = sigmoid((inputs @ coefficients[..., None])[..., 0])
    gradient = ((costs.T * (probabilities - y_true.T))[:, None] @ inputs)[:, 0] + coefficients @ SIGMOID_PENALTY
    hessian = (inputs * (costs.T * probabilities * (1 - probabilities))[..., None]).mT @ inputs + SIGMOID_PENALTY
    return gradient, hessian


def _fit_parameters(neighbors: Neighbors, y_true: BoolArray) -> Parameters:
    from scipy.optimize import minimize

    costs = np.where(y_true, 1 / max(y_true.sum(), 1), 1 / max((~y_true).sum(), 1))  # balances presence and absence
    block_weights = minimize(
        compute_likelihood_loss,
        INITIAL_WEIGHT_SCALE * neighbors.block_weights,
        args=(neighbors, y_true, costs),
        jac=True,
        bounds=[(0, MAX_BLOCK_WEIGHT)] * len(neighbors.blocks),
        options={"maxiter": MAX_WEIGHT_ITERATIONS},
    ).x
    votes, sigmoid_costs = _compute_votes(neighbors, block_weights), costs / costs.mean()
    coefficients = np.zeros((neighbors.label_count, 2))
    for _ in range(NEWTON_ITERATIONS):
        gradient, hessian = compute_sigmoid_derivatives(coefficients, votes, y_true, sigmoid_costs)
        coefficients -= np.linalg.solve(hessian, gradient[..., None])[..., 0].clip(-MAX_NEWTON_STEP, MAX_NEWTON_STEP)
    # The last row serves labels that are added later.
    return {"weights": block_weights, "sigmoids": np.vstack([coefficients, np.median(coefficients, axis=0)])}


def _compute_votes(neighbors: Neighbors, block_weights: FloatArray) -> FloatArray:
    return neighbors.sum_by_label(softmax(-neighbors.compute_distances(block_weights)))


def _score_labels(neighbors: Neighbors, parameters: Parameters) -> FloatArray:
    slopes, intercepts = parameters["sigmoids"][neighbors.label_columns].T
    return sigmoid(slopes * _compute_votes(neighbors, parameters["weights"]) + intercepts)


TAGPROP = Method(_score_labels, _fit_parameters)
