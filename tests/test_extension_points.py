"""A built-in extractor, re-ranker or annotation method is one new module and one line in a registry."""

import importlib

import pytest

from support.images import generate_scene
from visword import Recipe
from visword.annotation.methods.registry import METHODS, RegisteredMethod
from visword.features.registry import BUILT_IN_EXTRACTORS, BuiltInExtractor
from visword.ranking.rerankers.registry import RERANKERS, Reranker


@pytest.fixture
def add_module(tmp_path, monkeypatch):
    def write_module(package_name, source):
        package = importlib.import_module(package_name)
        (tmp_path / "example.py").write_text(source)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])

    return write_module


def test_adding_an_extractor(add_module, monkeypatch, collection_factory):
    source = "import visword\nextract_corner = visword.extractor()(lambda pixels: pixels[0, :8].ravel())"
    add_module("visword.features.extractors", source)
    monkeypatch.setitem(BUILT_IN_EXTRACTORS, "corner", BuiltInExtractor("example:extract_corner"))
    collection = collection_factory(Recipe(name="corner", channels=[{"extractor": "corner"}]))
    ids = collection.add([generate_scene(seed) for seed in range(5)])
    query = generate_scene(4)
    query[0] = generate_scene(2)[0]
    assert collection.search(query)[0].id == ids[2]


def test_adding_a_reranker(add_module, monkeypatch, shared_collection):
    add_module("visword.ranking.rerankers", "score_reversed = lambda query, others: -others.vectors @ query.vectors[0]")
    monkeypatch.setitem(RERANKERS, "reversed", Reranker("example:score_reversed", depth=5))
    by_cosine, reranked = (shared_collection.search(generate_scene(0), 5, rerank=name) for name in (None, "reversed"))
    assert [hit.id for hit in reranked] == [hit.id for hit in reversed(by_cosine)]


def test_adding_an_annotation_method(add_module, monkeypatch, writable_collection):
    source = (
        "from visword.annotation.methods.base import Method\n"
        "NEAREST = Method(lambda neighbors, _: neighbors.pool_labels[neighbors.indices[:, 0]].astype(float))"
    )
    add_module("visword.annotation.methods", source)
    monkeypatch.setitem(METHODS, "nearest", RegisteredMethod("example:NEAREST"))
    assert writable_collection.learn_annotator(["nearest"])["methods"] == ["nearest"]
    assert writable_collection.annotate(generate_scene(99, "sand")).labels[0].label == "sand"
