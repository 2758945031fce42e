import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from skimage.feature import local_binary_pattern

from support import reference
from support.images import draw_lesion, generate_scene, load_photographs
from visword.features.extractors.lbp import ROTATION_INVARIANT_BINS, compute_lbp_codes
from visword.features.extractors.patches import extract_patches
from visword.features.extractors.salient import extract_salient
from visword.features.extractors.weakly import extract_weakly
from visword.features.registry import load_extractor
from visword.images.intensity import convert_to_rgb
from visword.images.pixels import convert_to_gray, resize_image

CAT = resize_image(load_photographs()["cat"][:, :300], 160, 160)


def test_salient_descriptors_lie_among_the_references():
    expected, _ = reference.extract_salient(CAT)
    others, _ = reference.extract_salient(resize_image(load_photographs()["coffee"], 160, 160))
    found = extract_salient(CAT).descriptors
    assert np.median(cdist(found, expected).min(axis=1)) < 0.5 * np.median(cdist(found, others).min(axis=1))
    assert found.mean(axis=0) == pytest.approx(expected.mean(axis=0), abs=2)
    assert np.all((found[:, 3:6] <= found[:, :3]) & (found[:, :3] <= found[:, 6:]))


def test_a_small_lesion_gets_a_point_and_the_black_border_none():
    pixels = draw_lesion(generate_scene(0, "sand", (336, 336)), 200, 120, radius=4)
    y, x = np.mgrid[:336, :336] / 336 - 0.5
    pixels[np.hypot(x, y) > 0.45] = 0
    features = extract_salient(pixels)
    assert np.hypot(*(features.positions - 0.5).T).max() < 0.45
    assert features.positions[features.descriptors[:, 1].argmax()] * 336 == pytest.approx([200, 120], abs=4)


def test_gray_images_are_distinguished_by_texture(collection_factory):
    rng = np.random.default_rng(0)

    def generate_speckle(x_grain, y_grain):
        return convert_to_rgb(resize_image(rng.integers(60, 200, (160 // y_grain, 160 // x_grain), np.uint8), 160, 160))

    kinds = {"fine": (1, 1), "layers": (20, 2), "coarse": (8, 8)}
    collection = collection_factory()
    collection.add([generate_speckle(*kinds[label]) for label in list(kinds) * 5], labels=list(kinds) * 5)
    for label, grain in kinds.items():
        assert [hit.labels for hit in collection.search(generate_speckle(*grain), 5)] == [[label]] * 5


def test_the_baselines_agree_with_scikit_image():
    gray = convert_to_gray(CAT)
    is_equal = ROTATION_INVARIANT_BINS[compute_lbp_codes(gray)] == local_binary_pattern(gray, 8, 1, "uniform")
    assert is_equal[1:-1, 1:-1].mean() > 0.99
    assert extract_weakly(CAT, segments=1).descriptors[0] == pytest.approx(
        reference.extract_weakly(CAT, segments=1)[0], abs=0.04
    )
    small = convert_to_rgb(resize_image(gray, 64, 64))
    assert extract_patches(small).descriptors[:, :-1] == pytest.approx(reference.extract_patches(small), abs=0.01)


@given(
    st.sampled_from(["salient", "weakly", "sift", "surf", "patches", "lbp"]),
    st.integers(1, 400),
    st.integers(1, 400),
    st.booleans(),
)
def test_any_image_gets_descriptors_inside_it(name, width, height, blank):
    features = load_extractor(name)(generate_scene(0, size=(width, height)) * (not blank))
    assert len(features.descriptors) > 0
    assert 0 <= features.positions.min() <= features.positions.max() <= 1


@pytest.mark.parametrize("name", ["weakly", "sift", "surf", "patches", "lbp"])
def test_each_recipe_finds_a_smaller_copy(collection_factory, name):
    photos = load_photographs()
    collection = collection_factory(name)
    collection.add(photos.values(), names=list(photos))
    for key, pixels in photos.items():
        assert (
            collection.search(resize_image(pixels, pixels.shape[1] * 3 // 4, pixels.shape[0] * 3 // 4))[0].path == key
        )
    if name == "sift":
        hits = collection.search(np.rot90(photos["cat"][40:, 60:]), rerank="geometry")
        plain = {hit.path: hit.score for hit in collection.search(np.rot90(photos["cat"][40:, 60:]))}
        assert [hit.path for hit in hits if hit.score > plain[hit.path] / 2 + 0.15] == ["cat"]
