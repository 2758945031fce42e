import numpy as np
import pytest

from support.images import draw_lesion, generate_scene
from support.internals import compute_vector, get_index, get_store
from visword import InputError
from visword.ranking.rerankers.registry import list_reranker_names
from visword.search.candidates import build_vector_query
from visword.solr import documents


@pytest.mark.parametrize("name", [name for name in list_reranker_names() if name != "geometry"])
def test_each_reranker_puts_a_shifted_copy_first_whatever_k(shared_collection, name):
    query = np.roll(generate_scene(5, "sand"), 3, axis=1)
    hits = shared_collection.search(query, 120, rerank=name)
    assert hits[0].path.endswith("sand/5.jpg")
    assert [hit.id for hit in shared_collection.search(query, 3, rerank=name)] == [hit.id for hit in hits[:3]]
    assert (hits[0].score == shared_collection.search(query)[0].score) == (name == "cosine")


def compute_exact_vectors(collection):
    """Return each image's tf-idf vector, computed from its descriptors and not from Solr's counts."""
    index = get_index(collection)
    centroids = index.vocabulary.codebooks[0].centroids.astype(np.float64)
    entries = list(index.reader.scan_entries())
    counts = np.zeros((len(entries), len(centroids)))
    for row, entry in zip(counts, entries, strict=True):
        descriptors = entry.description.load_features()[0].descriptors
        np.add.at(row, np.square(descriptors[:, None] - centroids).sum(axis=2).argmin(axis=1), 1)
    weights = np.sqrt(counts) * np.log(1 + len(counts) / (1 + (counts > 0).sum(axis=0)))
    return [entry.record.id for entry in entries], weights / np.linalg.norm(weights, axis=1, keepdims=True)


def test_hits_and_scores_equal_brute_force_with_the_current_idf(writable_collection):
    writable_collection.delete(list(writable_collection.records(filters=["label=moss", "age<50"])))
    ids, vectors = compute_exact_vectors(writable_collection)
    for row in range(0, len(ids), 7):
        scores = vectors @ vectors[row]
        hits = writable_collection.search(ids[row])
        assert [hit.score for hit in hits] == pytest.approx(np.sort(scores)[::-1][:10], abs=2e-3)
        assert [hit.score for hit in hits] == pytest.approx([scores[ids.index(hit.id)] for hit in hits], abs=2e-3)


def test_solrs_own_score_is_the_cosine(shared_collection, scene_directory):
    index = get_index(shared_collection)
    vector = compute_vector(shared_collection, scene_directory / "sand/1.jpg")
    found = get_store(shared_collection).find_documents(build_vector_query(index, vector), "id,score,signature", 20)
    cosines = index.compute_vectors([documents.read_blob(document, "signature") for document in found]) @ vector
    assert [document["score"] / found[0]["score"] for document in found] == pytest.approx(cosines, abs=0.01)


def test_every_image_finds_itself_and_its_class(shared_collection, scene_directory):
    for path in sorted(scene_directory.glob("*/*.jpg")):
        hits = shared_collection.search(path, k=5)
        assert (hits[0].path, hits[0].score) == (str(path), pytest.approx(1, abs=1e-5))
        assert {hit.labels[0] for hit in hits} == {path.parent.name}


def test_a_path_its_bytes_its_id_and_the_command_line_agree(shared_collection, scene_directory, run_cli):
    path = scene_directory / "slate/7.jpg"
    expected = [(hit.id, hit.score) for hit in shared_collection.search(path)]
    for query in (path.read_bytes(), shared_collection.get(path), shared_collection.get(path).id):
        assert [(hit.id, hit.score) for hit in shared_collection.search(query)] == expected
    (line,) = run_cli("search", path, "-c", "scenes", "--json").lines
    assert (line["query"], [(hit["id"], hit["score"]) for hit in line["hits"]]) == (str(path), expected)


def test_collections_of_one_two_and_three_images_rank_correctly(collection_factory):
    collection = collection_factory()
    images = {
        "first": generate_scene(0, "coral"),
        "far": generate_scene(0, "slate"),
        "near": draw_lesion(generate_scene(0, "coral"), 60, 60),
    }
    for count, (name, pixels) in enumerate(images.items(), 1):
        collection.add(pixels, names=name)
        hits = collection.search(pixels)
        assert (len(hits), hits[0].path) == (count, name)
    assert [hit.path for hit in collection.search(images["first"])] == ["first", "near", "far"]


def test_blank_and_degenerate_images_are_stored_and_found(collection_factory):
    collection = collection_factory()
    images = {
        "black": np.zeros((64, 64), np.uint8),
        "white": np.full((64, 64, 3), 255, np.uint8),
        "pixel": np.array([[[0, 0, 255]]], np.uint8),
        "strip": generate_scene(1, "moss", (900, 2)),
        "scene": generate_scene(1),
    }
    collection.add(images.values(), names=list(images))
    for name, pixels in images.items():
        first, second = collection.search(pixels, k=2)
        assert first.path == name
        assert first.score > second.score


def test_distinct_gives_each_groups_best_hit(shared_collection, scene_directory):
    best = {}
    for hit in shared_collection.search(scene_directory / "coral/0.jpg", k=160):
        best.setdefault(hit.group, hit.id)
    assert [hit.id for hit in shared_collection.search(scene_directory / "coral/0.jpg", k=10, distinct=True)] == list(
        best.values()
    )[:10]


def test_relevance_feedback_changes_the_ranking(shared_collection, scene_directory):
    mixed = np.hstack([generate_scene(100, "moss")[:, :100], generate_scene(100, "slate")[:, 100:]])
    for liked, unliked in (("moss", "slate"), ("slate", "moss")):
        hits = shared_collection.search(
            [mixed, scene_directory / liked / "0.jpg"], unlike=[scene_directory / unliked / "0.jpg"]
        )
        assert {hit.labels[0] for hit in hits} == {liked}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 10**9}, "k must be from 1 to 10,000"),
        ({"filters": ["agee=3"]}, 'no field "agee"; there are: age, '),
        ({"filters": ["age>old"]}, "write a number"),
        ({"filters": ["age"]}, "FIELD=VALUE"),
        ({"rerank": "best"}, "there are: cosine"),
        ({"rerank": "geometry"}, "needs keypoints"),
        ({"region": (150, 150, 100, 10)}, "not inside the image, which is 200 × 200"),
    ],
)
def test_bad_options_name_the_cause(shared_collection, scene_directory, options, message):
    with pytest.raises(InputError, match=message):
        shared_collection.search(scene_directory / "moss/0.jpg", **options)
