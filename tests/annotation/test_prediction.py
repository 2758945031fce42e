import numpy as np
import pytest

from support.images import TINTS, draw_lesion, generate_scene, load_photographs
from visword import InputError


def list_labels(annotation):
    return [suggestion.label for suggestion in annotation.labels]


def test_annotate_works_before_learn_and_returns_its_neighbors(writable_collection, scene_directory, run_cli):
    for label in TINTS:
        (suggestion,) = writable_collection.annotate(generate_scene(99, label)).labels
        assert suggestion.label == label
        assert suggestion.score > 0.8
        assert [hit.labels for hit in suggestion.evidence] == [[label]] * 3
    (line,) = run_cli("annotate", scene_directory / "moss/0.jpg", "-c", writable_collection.name, "--json").lines
    assert [suggestion["label"] for suggestion in line["labels"]] == ["moss"]
    assert [writable_collection.annotate(pixels).unknown for pixels in load_photographs().values()] == [True] * 4


def test_the_number_of_labels_varies_unless_it_is_fixed(collection_factory):
    def image(index, label):
        pixels = generate_scene(index, label)
        for x in (50, 100, 150) * (index % 3 == 0):
            pixels = draw_lesion(pixels, x, 100, 22)
        return pixels

    collection, cases = collection_factory(), [(index, label) for index in range(30) for label in ("moss", "sand")]
    collection.add(
        [image(*case) for case in cases], labels=[[label] + ["blood"] * (index % 3 == 0) for index, label in cases]
    )
    collection.learn_annotator()
    assert sorted(list_labels(collection.annotate(image(99, "moss")))) == ["blood", "moss"]
    assert list_labels(collection.annotate(image(100, "sand"))) == ["sand"]
    assert len(collection.annotate(image(100, "sand"), 3).labels) == 3


def test_labels_changed_since_learn_are_never_stale(writable_collection):
    writable_collection.learn_annotator(["svm-chi2", "tagprop"])
    writable_collection.relabel(list(writable_collection.records(filters=["label=moss"])), "Lichen")
    writable_collection.relabel(list(writable_collection.records(filters=["label=lichen"]))[:5], " lichen")
    writable_collection.delete(list(writable_collection.records(filters=["label=sand"]))[:39])
    annotation = writable_collection.annotate(generate_scene(99, "moss"), 10)
    assert list_labels(annotation)[0] == "Lichen"
    assert not {"moss", "lichen"} & set(annotation.probabilities)


def test_no_labels_and_a_label_seen_once(collection_factory):
    collection = collection_factory()
    ids = collection.add([generate_scene(0, label) for label in TINTS])
    with pytest.raises(InputError, match="no labels"):
        collection.annotate(generate_scene(1))
    collection.relabel(ids[0], "coral")
    collection.relabel(ids[1], "moss")
    assert list_labels(collection.annotate(generate_scene(1, "moss"))) == ["moss"]


def test_saved_suggestions_are_searchable_and_never_ground_truth(writable_collection):
    (key,) = writable_collection.add(generate_scene(99, "slate"))
    assert writable_collection.save_suggestions() == 1
    assert [(hit.id, hit.labels) for hit in writable_collection.search(filters=["suggested=slate"])] == [(key, [])]
    assert key not in [hit.id for hit in writable_collection.annotate(generate_scene(99, "slate")).labels[0].evidence]
    assert writable_collection.count(filters=["label=slate"]) == 40


def test_cross_validation_on_few_groups_does_not_invert_the_predictions(collection_factory):
    # Each patient's nearest other patient has the other label.
    tints = {"a": (0, "ill"), "b": (14, "well"), "c": (60, "ill"), "d": (74, "well")}

    def image(index, group):
        return (generate_scene(index, "slate") + np.array([tints[group][0], 0, 0])).clip(0, 255).astype(np.uint8)

    collection, cases = collection_factory(), [(index, group) for group in tints for index in range(10)]
    groups = [group for _, group in cases]
    collection.add([image(*case) for case in cases], labels=[tints[group][1] for group in groups], groups=groups)
    collection.learn_annotator()
    assert [list_labels(collection.annotate(image(0, group))) for group in tints] == [["ill"], ["well"]] * 2
