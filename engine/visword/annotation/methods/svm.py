"""One-versus-rest SVMs with the χ² and the intersection kernel, through scikit-learn's kernel approximations."""

import numpy as np

from visword.annotation.methods.base import Method, Parameters
from visword.annotation.neighbors import Neighbors
from visword.numerics.arrays import BoolArray, FloatArray
from visword.numerics.classification import sigmoid
from visword.numerics.histograms import compute_intersection, l1_normalize
from visword.numerics.vectors import compute_principal_axes
from visword.vocabulary.blocks import BlockKind

FEATURE_COUNT = 400  # Nyström landmarks, and the PCA dimension of a kernel's feature map
COST = 1.0  # the SVM's C
MARGIN_TO_LOGIT = 2
UNKNOWN_LABEL_MARGIN = -1
_LBFGS_OPTIONS = {"maxiter": 40, "maxcor": 5}


def compute_squared_hinge_loss(
    flat_variables: FloatArray, inputs: FloatArray, signs: FloatArray, costs: FloatArray, scale: FloatArray
) -> tuple[float, FloatArray]:
    """Return the L2-regularized squared hinge loss of all labels, and its gradient.

    Args:
        flat_variables: (k × labels,) the weights divided by `scale`.
        inputs: (n, k) features multiplied by `scale`.
        signs: (n, labels) targets of ±1.
        costs: (n, labels) weight of each term.
        scale: (k, 1) diagonal preconditioner.
    """
    variables = flat_variables.reshape(len(scale), -1)
    slack = np.maximum(0, 1 - signs * (inputs @ variables.astype(inputs.dtype)))
    loss = np.sum(np.square(scale * variables)) / 2 + np.sum(costs * slack * slack, dtype=float)
    return float(loss), (scale**2 * variables - 2 * inputs.T @ (costs * signs * slack)).ravel()


def fit_linear_svms(features: FloatArray, y_true: BoolArray) -> Parameters:
    """Fit an SVM per label of `y_true` (n, labels) to `features` (n, d), jointly: `LinearSVC` would take minutes."""
    from scipy.optimize import minimize

    mean = features.mean(axis=0)
    centered = (features - mean).astype(np.float32)
    axes = compute_principal_axes(centered, FEATURE_COUNT)
    reduced = centered @ axes
    # Preconditioning by the curvature leaves the optimum unchanged, and needs far fewer iterations.
    scale = 1 / np.sqrt(1 + COST * np.append(np.square(reduced).sum(axis=0), len(reduced)))[:, None]
    inputs = (np.column_stack([reduced, np.ones(len(reduced))]) * scale.T).astype(np.float32)
    signs = np.where(y_true, 1, -1).astype(np.float32)
    # Positives weigh the square root of the class ratio. Full balancing would overfit rare labels.
    prevalence = (y_true.sum(axis=0) + 1) / (len(y_true) + 2)
    costs = (COST * np.where(y_true, np.sqrt((1 - prevalence) / prevalence), 1)).astype(np.float32)
    result = minimize(
        compute_squared_hinge_loss,
        np.zeros(len(scale) * y_true.shape[1]),
        args=(inputs, signs, costs, scale),
        jac=True,
        method="L-BFGS-B",
        options=_LBFGS_OPTIONS,
    )
    solution = scale * result.x.reshape(len(scale), -1)
    # The last column serves labels that are added later.
    weights = np.pad(axes @ solution[:-1], [(0, 0), (0, 1)]).astype(np.float32)
    return {"weights": weights, "bias": np.append(solution[-1], UNKNOWN_LABEL_MARGIN) - mean @ weights}


def _score_features(features: FloatArray, neighbors: Neighbors, parameters: Parameters) -> FloatArray:
    margins = features @ parameters["weights"] + parameters["bias"]
    return sigmoid(MARGIN_TO_LOGIT * margins[:, neighbors.label_columns])


def _convert_to_histograms(neighbors: Neighbors) -> FloatArray:
    """Return the query vectors as histograms. The positive and negative values of a code get separate bins."""
    histograms = []
    for block in neighbors.blocks:
        values = neighbors.query_vectors[:, block.columns]
        bins = values if block.kind is BlockKind.HISTOGRAM else np.hstack([values.clip(0), (-values).clip(0)])
        histograms.append(block.weight * l1_normalize(bins))
    return np.hstack(histograms)


def _compute_chi2_features(neighbors: Neighbors) -> FloatArray:
    from sklearn.kernel_approximation import AdditiveChi2Sampler

    return AdditiveChi2Sampler().fit_transform(_convert_to_histograms(neighbors))


def _fit_chi2(neighbors: Neighbors, y_true: BoolArray) -> Parameters:
    return fit_linear_svms(_compute_chi2_features(neighbors), y_true)


def _score_chi2(neighbors: Neighbors, parameters: Parameters) -> FloatArray:
    return _score_features(_compute_chi2_features(neighbors), neighbors, parameters)


def _compute_intersection_kernel(histograms: FloatArray, landmarks: FloatArray) -> FloatArray:
    return np.array([compute_intersection(histogram, landmarks) for histogram in histograms])


def _fit_intersection(neighbors: Neighbors, y_true: BoolArray) -> Parameters:
    from sklearn.kernel_approximation import Nystroem

    histograms = _convert_to_histograms(neighbors)
    nystroem = Nystroem(compute_intersection, n_components=min(FEATURE_COUNT, len(histograms)), random_state=0)
    landmarks = nystroem.fit(histograms).components_
    normalization = nystroem.normalization_.T.astype(np.float32)
    parameters = fit_linear_svms(_compute_intersection_kernel(histograms, landmarks) @ normalization, y_true)
    return parameters | {"weights": normalization @ parameters["weights"], "landmarks": landmarks}


def _score_intersection(neighbors: Neighbors, parameters: Parameters) -> FloatArray:
    kernel = _compute_intersection_kernel(_convert_to_histograms(neighbors), parameters["landmarks"])
    return _score_features(kernel, neighbors, parameters)


CHI2_SVM = Method(_score_chi2, _fit_chi2)
INTERSECTION_SVM = Method(_score_intersection, _fit_intersection)
