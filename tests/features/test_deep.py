from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from support.images import encode_jpeg, generate_scene, load_photographs
from support.models import write_pooling_model
from visword import Collection, Recipe, RuntimeConfig, ViswordError
from visword.features.backbones.dinov2 import WEIGHTS, Dinov2Backbone
from visword.features.backbones.weights import download_weights
from visword.features.extractors.deep import extract_deep
from visword.images.pixels import resize_image

PHOTOS = load_photographs()


@pytest.fixture(scope="module")
def collection(solr_client):
    collection = Collection("deep", solr=solr_client)
    collection.add(
        [*PHOTOS.values(), *(generate_scene(index) for index in range(30))], names=[*PHOTOS, *map(str, range(30))]
    )
    yield collection
    collection.drop()


TRANSFORMS = {
    "shrunk": lambda pixels: resize_image(pixels, 90, 90),
    "enlarged": lambda pixels: resize_image(pixels, 500, 500),
    "recompressed": lambda pixels: encode_jpeg(pixels, quality=25),
    "cropped": lambda pixels: pixels[10:175, 25:190],
    "mirrored": lambda pixels: pixels[:, ::-1],
    "rotated": np.rot90,
    "white bars": lambda pixels: np.pad(pixels, [(40, 25), (0, 0), (0, 0)], constant_values=255),
    "rotated in a black frame": lambda pixels: np.pad(np.rot90(pixels, 2), [(9, 9), (60, 60), (0, 0)]),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_near_duplicate_finds_its_original_among_similar_images(collection, transform):
    paths = [collection.search(TRANSFORMS[transform](generate_scene(seed)))[0].path for seed in range(4)]
    assert paths == ["0", "1", "2", "3"]


def test_the_default_recipe_retrieves_the_source_of_a_crop(collection):
    assert collection.info()["recipe"] == "deep"
    assert (
        collection.search(np.dstack([PHOTOS["cat"][60:280, 100:330].mean(axis=2)[:, ::-1] / 255] * 3))[0].path == "cat"
    )


def test_a_users_onnx_model_is_an_extractor(collection_factory, tmp_path):
    write_pooling_model(tmp_path / "pool.onnx")
    collection = collection_factory(
        Recipe(name="own", channels=[{"extractor": "onnx", "options": {"path": str(tmp_path / "pool.onnx")}}])
    )
    collection.add(
        [generate_scene(index, label) for label in ("moss", "slate") for index in range(3)],
        labels=["moss"] * 3 + ["slate"] * 3,
    )
    assert [hit.labels for hit in collection.search(generate_scene(9, "slate"), 3)] == [["slate"]] * 3


def extract_global_descriptor(pixels, **config_values):
    return extract_deep(pixels, Dinov2Backbone(RuntimeConfig(**config_values))).whole


def test_fp32_queries_retrieve_the_same_images(collection):
    quantized, exact = (extract_global_descriptor(PHOTOS["rocket"], precision=name) for name in ("int8", "fp32"))
    assert 0.97 < np.vdot(exact, quantized) / np.vdot(exact, exact) < 0.99999
    assert Collection("deep", config=RuntimeConfig(precision="fp32")).search(PHOTOS["rocket"])[0].path == "rocket"


def test_weights_from_a_directory_are_accepted_only_if_they_are_the_same(collection, config, tmp_path):
    weights_path = download_weights(WEIGHTS, config.cache / "models")
    same_weights = RuntimeConfig(model=str(weights_path.parent))
    assert Collection("deep", config=same_weights).search(PHOTOS["cat"])[0].path == "cat"
    tensors = safetensors.numpy.load_file(weights_path)
    tensors["layernorm.bias"] = tensors["layernorm.bias"] + 1
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    other = Collection("deep", config=RuntimeConfig(model=str(tmp_path), cache=tmp_path))
    for action in (other.search, other.add):
        with pytest.raises(ViswordError, match='not the one that built "deep"'):
            action(PHOTOS["cat"])


def test_descriptors_still_match_those_that_format_1_collections_hold():
    stored = np.load(Path(__file__).parents[1] / "data/format-1-deep.npy")
    current = extract_global_descriptor(PHOTOS["cat"])
    assert np.vdot(stored, current) / np.vdot(current, current) > 0.99
