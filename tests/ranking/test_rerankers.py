"""Each re-ranker against a case worked out by hand."""

import io

import numpy as np
import pytest
from PIL import Image

from visword import Features, Recipe, Record
from visword.features.description import Description, Entry, serialize_features
from visword.ranking.batch import Batch
from visword.ranking.rerankers.registry import RERANKERS
from visword.vocabulary.codebook import Codebook
from visword.vocabulary.signatures import encode_histogram
from visword.vocabulary.vocabulary import Vocabulary

VOCABULARY = Vocabulary(
    Recipe(name="three words", channels=[{"extractor": "sift"}]),
    codebooks={0: Codebook(centroids=np.float32([[0], [1], [3]]), axes=np.empty((0, 0)), idf=np.ones(3, np.float32))},
    projections={},
    quantizers={},
)


def create_batch(histograms, descriptions=()):
    signatures = [encode_histogram(np.array(counts)) for counts in histograms]
    entries = [Entry(Record("", "", width=100, height=100), description) for description in descriptions]
    return Batch(VOCABULARY, signatures, VOCABULARY.compute_vectors(signatures), lambda: entries)


def score_descriptions(name, query, *candidates):
    """All images have the same words, so their cosine is 1."""
    batches = (create_batch([[1, 1, 0]] * len(images), images) for images in ([query], candidates))
    return RERANKERS[name].load_function()(*batches)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("l1", 1 - (0.25 + 0.5 + 0.75) / 2),
        ("l2", 1 - ((0.25**2 + 0.5**2 + 0.75**2) / 2) ** 0.5),
        ("chi2", 2 * 0.5 * 0.25 / 0.75),
        ("intersection", 0.25),
        ("bhattacharyya", (0.5 * 0.25) ** 0.5),
        # On the line, 0.25 moves from 0 to 1 and 0.75 from 1 to 3. The centroids' standard deviation is √(14/9).
        ("emd", np.exp(-(0.25 * 1 + 0.75 * 2) / (14 / 9) ** 0.5)),
    ],
)
def test_histogram_rerankers(name, expected):
    # The query is (0.5, 0.5, 0). The candidates are (0.25, 0, 0.75), the query again, and empty.
    scores = RERANKERS[name].load_function()(create_batch([[1, 1, 0]]), create_batch([[1, 0, 3], [4, 4, 0], [0, 0, 0]]))
    assert scores == pytest.approx([expected, 1, 0], abs=1e-5)


def describe_icon(icon):
    return Description(b"", np.uint8(icon).tobytes())


def test_the_image_distortion_model_sums_squared_gradients_over_a_context():
    # A ramp of 4 levels per pixel has a Sobel gradient of 32/255, and 0 in the two border columns.
    # So 28 of the 30 context columns hold nine such gradients, and 2 hold six.
    ramp, uniform = np.tile(4 * np.arange(32), (32, 1)), np.zeros((32, 32))
    scores = score_descriptions("idm", describe_icon(ramp), describe_icon(uniform), describe_icon(ramp + 100))
    assert scores == pytest.approx([1 / (1 + (28 * 9 + 2 * 6) / 30 * (32 / 255) ** 2), 1], abs=1e-5)


def test_the_image_distortion_model_tolerates_shifts_of_two_pixels_and_no_more():
    square = np.pad(np.full((6, 6), 255), 13)
    within, beyond = score_descriptions("idm", *(describe_icon(np.roll(square, shift, (0, 1))) for shift in (0, 2, 3)))
    assert within == 1
    assert beyond < 0.9


def test_local_windows_average_the_cosines_of_corresponding_windows():
    def describe_thumbnail(left_level, right_level):
        buffer = io.BytesIO()
        Image.fromarray(np.uint8([[left_level] * 16 + [right_level] * 16] * 32)).save(buffer, "PNG")
        return Description(b"", b"", buffer.getvalue())

    candidates = [
        describe_thumbnail(0, 255),
        describe_thumbnail(0, 0),
        describe_thumbnail(255, 0),
        Description(b"", b""),
    ]
    assert score_descriptions("windows", describe_thumbnail(0, 255), *candidates) == pytest.approx([1, 0.5, 0, 0])


def test_geometry_counts_the_matches_that_agree_on_a_similarity_transform():
    def describe_keypoints(positions):
        return Description(serialize_features([Features(np.eye(8), positions)]), b"")

    positions = np.random.default_rng(0).uniform(0.1, 0.9, (8, 2))
    rotated = 0.5 * positions @ np.array([[0, 1], [-1, 0]]) + [0.7, 0.1]
    two_outliers, four_outliers = (np.vstack([rotated[count:], np.eye(2)[np.arange(count) % 2]]) for count in (2, 4))
    candidates = (
        np.roll(points, count, axis=0) for points, count in ((rotated, 0), (two_outliers, 2), (four_outliers, 4))
    )
    scores = score_descriptions("geometry", describe_keypoints(positions), *map(describe_keypoints, candidates))
    # Four inliers are below the minimum of five.
    assert scores == pytest.approx([1, (1 + (6 / 8) ** 0.5) / 2, 0.5], abs=1e-6)
