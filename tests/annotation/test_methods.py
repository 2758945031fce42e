"""Each method against a case worked out by hand, and each gradient against finite differences."""

import math

import numpy as np
import pytest

from support.gradients import estimate_gradient
from visword.annotation.calibration import CalibrationProblem
from visword.annotation.methods import svm, tagprop
from visword.annotation.methods.registry import load_method
from visword.annotation.neighbors import Neighbors, find_neighbors
from visword.numerics.vectors import l2_normalize
from visword.vocabulary.blocks import Block, BlockKind

HALVING_RATE = math.log(2) / 0.1  # a neighbor's weight halves with each 0.1 of distance
SIGMOID_OF_2 = 0.880797


def create_blocks(*weights, length=2):
    return [
        Block(BlockKind.HISTOGRAM, index, slice(index * length, (index + 1) * length), slice(0, 0), weight)
        for index, weight in enumerate(weights)
    ]


def create_neighbors(distances, label_sets, block_weights=(1.0,), label_columns=None):
    """Return one query's neighbors, with a distance (or one per block) and a string of labels A to D for each."""
    pool_labels = np.array([[label in labels for label in "ABCD"] for labels in label_sets])
    count, length = len(label_sets), 2 * len(block_weights)
    return Neighbors(
        query_vectors=np.ones((1, length)),
        pool_vectors=np.ones((count, length)),
        pool_labels=pool_labels,
        indices=np.arange(count)[None],
        is_valid=np.ones((1, count), bool),
        block_distances=np.reshape(distances, (1, count, -1)),
        blocks=create_blocks(*block_weights),
        label_frequencies=pool_labels.mean(axis=0),
        label_columns=np.array(label_columns or range(4)),
    )


def create_training_set():
    """Return 60 images of 3 classes in 12 groups. Block 0 separates the classes, and block 1 is noise."""
    rng = np.random.default_rng(0)
    y_true = np.eye(3, dtype=bool)[np.arange(60) % 3]
    blocks = [l2_normalize(y_true + 0.45 * rng.normal(size=(60, 3))), l2_normalize(rng.normal(size=(60, 3)))]
    vectors = np.hstack(blocks).astype(float) * 0.5**0.5
    return find_neighbors(vectors, vectors, y_true, create_blocks(0.5, 0.5, length=3), np.arange(60) // 5), y_true


def test_knn_weighs_by_inverse_squared_distance():
    # 1 / (d + 0.05)² is 100, 25 and 4.
    scores = load_method("knn").score(create_neighbors([0.05, 0.15, 0.45], ["A", "B", "AB"]), {})
    assert scores[0] == pytest.approx([104 / 129, 29 / 129, 0, 0])


def test_knn_ignores_the_sixteenth_neighbor():
    scores = load_method("knn").score(create_neighbors([0.1] * 15 + [0.11], ["A"] * 14 + ["B", "C"]), {})
    assert scores[0] == pytest.approx([14 / 15, 1 / 15, 0, 0])


def test_ridge_counts_two_duplicates_about_once():
    # With e = exp(−2.5) and k = exp(−1.25), the weights a, a and b solve 2.2 a + e b = k and 2 e a + 1.2 b = k.
    pool, query = np.eye(3)[[0, 0, 1]], np.array([[0.5, 0.5, 0.5**0.5]])
    neighbors = find_neighbors(query, pool, np.eye(2, dtype=bool)[[0, 0, 1]], create_blocks(1.0, length=3))
    assert load_method("ridge").score(neighbors, {})[0] == pytest.approx([2 * 0.121944, 0.222072], abs=1e-5)


def test_jec_scales_blocks_equally_and_transfers_labels_greedily():
    # Divided by 0.4 and 0.9, the distances sum to 1.25, 0.61 and 1.33, whatever the recipe's weights.
    neighbors = create_neighbors([[0.1, 0.9], [0.2, 0.1], [0.4, 0.3]], ["B", "A", "AC"], (0.95, 0.05))
    score, fit = load_method("jec")
    # Among the others, local frequency × (1 + co-occurrence with A) is 3 for A, 1 for B and 2 for C.
    expected = [0.75 + 2 / 3 / 4, 0.5 * 1 / 3, 0.5 * 2 / 3, 0]
    assert score(neighbors, fit(neighbors, None))[0] == pytest.approx(expected)


def test_tagprop_applies_each_labels_sigmoid_to_a_softmax_vote():
    # The votes are 5/7 for A and 2/7 for B. C and D are new, and use the last sigmoid.
    neighbors = create_neighbors([0, 0.1, 0.2], ["A", "B", "A"], label_columns=[1, 0, -1, -1])
    parameters = {"weights": np.array([HALVING_RATE]), "sigmoids": np.array([[7, 0], [7, -5], [1, -2]])}
    expected = [0.5, SIGMOID_OF_2, 1 - SIGMOID_OF_2, 1 - SIGMOID_OF_2]
    assert load_method("tagprop").score(neighbors, parameters)[0] == pytest.approx(expected, abs=1e-6)


def test_2pknn_lets_only_three_neighbors_of_each_label_vote():
    # The voters weigh 1, 1/2 and 1/4 for A, and 1/16 for B.
    neighbors = create_neighbors([0, 0.1, 0.2, 0.3, 0.35, 0.4], ["A"] * 5 + ["B"])
    scores = load_method("2pknn").score(neighbors, {"weights": np.array([HALVING_RATE])})
    assert scores[0] == pytest.approx([28 / 29, 1 / 29, 0, 0])


@pytest.mark.parametrize(
    ("name", "self_similarity"), [("svm-intersection", 1), ("svm-chi2", 0.5 + 1 / math.cosh(math.pi / 2))]
)
def test_an_svm_on_two_disjoint_histograms_has_the_analytic_margin(name, self_similarity):
    # The centered features are ±x with |x|² = k / 2. Minimizing w²/2 + 2 (1 − w |x|)² gives a margin of 2k / (1 + 2k).
    # For χ², k is that of the two-step feature map, 0.5 + sech(π/2).
    y_true = np.eye(2, dtype=bool)
    neighbors = find_neighbors(np.eye(2), np.eye(2), y_true, create_blocks(1.0))
    score, fit = load_method(name)
    probability = 1 / (1 + math.exp(-2 * 2 * self_similarity / (1 + 2 * self_similarity)))
    expected = np.where(y_true, probability, 1 - probability)
    assert score(neighbors, fit(neighbors, y_true)) == pytest.approx(expected, abs=1e-3)


def test_late_fusion_averages_the_scores_of_the_blocks():
    # Block 0 alone gives A 100/125, and block 1 alone gives it 4/104.
    neighbors = create_neighbors([[0.05, 0.45], [0.15, 0.05]], ["A", "B"], (0.75, 0.25))
    assert load_method("knn:late").score(neighbors, {})[0, 0] == pytest.approx(0.75 * 100 / 125 + 0.25 * 4 / 104)


@pytest.mark.parametrize("name", ["tagprop", "2pknn"])
def test_fitted_weights_favor_the_informative_block(name):
    informative, noise = load_method(name).fit(*create_training_set())["weights"]
    assert informative > 2 * noise


def test_a_querys_own_group_is_not_among_its_neighbors():
    neighbors, _ = create_training_set()
    assert neighbors.is_valid.sum(axis=1).tolist() == [55] * 60
    assert sorted(neighbors.indices[7, ~neighbors.is_valid[7]]) == [5, 6, 7, 8, 9]


def assert_gradient_matches(compute_loss, point):
    _, gradient = compute_loss(point)
    assert np.abs(gradient).min() > 1e-3
    assert gradient == pytest.approx(estimate_gradient(lambda other: compute_loss(other)[0], point), rel=1e-5)


def test_the_tagprop_likelihood_gradient():
    neighbors, y_true = create_training_set()
    costs = np.random.default_rng(1).uniform(0.5, 2, y_true.shape)
    assert_gradient_matches(
        lambda weights: tagprop.compute_likelihood_loss(weights, neighbors, y_true, costs), np.array([3.0, 7.0])
    )


def test_the_tagprop_sigmoid_gradient_and_hessian():
    rng = np.random.default_rng(0)
    votes, y_true, costs = rng.random((30, 1)), rng.random((30, 1)) < 0.4, rng.uniform(0.5, 2, (30, 1))

    def compute_derivatives(point):
        gradient, hessian = tagprop.compute_sigmoid_derivatives(point[None], votes, y_true, costs)
        return gradient[0], hessian[0]

    def compute_loss(point):
        logits = point[0] * votes + point[1]
        loss = np.sum(costs * (np.logaddexp(0, logits) - y_true * logits)) + point @ tagprop.SIGMOID_PENALTY @ point / 2
        return loss, compute_derivatives(point)[0]

    def compute_hessian_row(point, row):
        gradient, hessian = compute_derivatives(point)
        return gradient[row], hessian[row]

    point = np.array([1.5, -0.3])
    assert_gradient_matches(compute_loss, point)
    assert_gradient_matches(lambda other: compute_hessian_row(other, 0), point)
    assert_gradient_matches(lambda other: compute_hessian_row(other, 1), point)


def test_the_squared_hinge_gradient():
    rng = np.random.default_rng(0)
    inputs, signs = rng.normal(size=(20, 4)), rng.choice([-1.0, 1.0], (20, 3))
    costs, scale = rng.uniform(0.5, 2, (20, 3)), rng.uniform(0.5, 2, (4, 1))
    assert_gradient_matches(
        lambda point: svm.compute_squared_hinge_loss(point, inputs, signs, costs, scale), rng.normal(size=12)
    )


@pytest.mark.parametrize("is_exclusive", [False, True])
def test_the_calibration_gradient(is_exclusive):
    rng = np.random.default_rng(0)
    targets, images = np.tile([0.5, 0, 0.5] if is_exclusive else [1.0, 0, 1.0], 10), np.arange(30) // 3
    problem = CalibrationProblem(rng.normal(size=(30, 6)), targets, images, is_exclusive, rng.normal(size=6), 0.7)
    assert_gradient_matches(problem.compute_loss, rng.normal(size=6))
