import numpy as np
import pytest

from support.images import generate_scene, save_image
from visword import ImageError, NotFoundError, collections


def test_add_get_relabel_delete(collection_factory, tmp_path):
    collection = collection_factory()
    paths = [save_image(generate_scene(index), tmp_path / f"{index}.png") for index in range(3)]
    ids = collection.add(paths, labels=["a; b", ["c"], []], fields={"Body Part": "colon"})
    assert [collection.get(key).labels for key in ids] == [["a", "b"], ["c"], []]
    assert collection.relabel(paths[0], ["polyp", "Polyp "], fields={"age": np.int64(7)}) == 1
    hit = collection.search(paths[0])[0]
    assert (hit.id, hit.labels, hit.fields) == (ids[0], ["polyp"], {"body_part": "colon", "age": 7})
    assert collection.add(paths[0]) == ids[:1]
    assert collection.get(ids[0]).labels == ["polyp"]
    assert collection.delete([ids[0], paths[1]]) == 2
    assert [hit.id for hit in collection.search(paths[0])] == ids[2:]
    assert {"name": collection.name, "images": 1, "recipe": "salient"} in collections()
    with pytest.raises(NotFoundError, match=ids[0]):
        collection.get(ids[0])
    with pytest.raises(ImageError, match="1 could not be read; 1 images were added"):
        collection.add([b"not an image", paths[1]])
    assert collection.count() == 2


def test_an_instance_follows_a_dropped_and_recreated_collection(collection_factory):
    from visword import Collection

    writer = collection_factory()
    writer.add([generate_scene(index, "moss") for index in range(4)])
    reader = Collection(writer.name)
    assert len(reader.search(generate_scene(0, "moss"))) == 4
    writer.drop()
    with pytest.raises(NotFoundError, match=f'no collection "{writer.name}"'):
        reader.count()
    writer.add([generate_scene(index, "slate") for index in range(3)], names=["a", "b", "c"])
    hit = reader.search(generate_scene(1, "slate"))[0]
    assert (hit.path, hit.score) == ("b", pytest.approx(1, abs=1e-5))


def test_the_images_of_a_killed_drop_stay_gone(fast_collection):
    fast_collection.add(generate_scene(0), names="dropped")
    fast_collection.client.call_collections_api("DELETEALIAS", name=fast_collection.name)  # the first step of `drop`
    fast_collection.add(generate_scene(1), names="new")
    assert [record.path for record in fast_collection.records()] == ["new"]
