import pytest

from support.images import generate_scene, save_image
from support.internals import list_generations
from visword import ViswordError
from visword_ingest import ingest, rebuild


def test_another_recipe_rereads_the_files_and_keeps_the_labels(writable_collection, scene_directory, tmp_path):
    extra = save_image(generate_scene(700), tmp_path / "extra.png")
    writable_collection.add(extra, labels="kept")
    extra.rename(tmp_path / "away.png")
    with pytest.raises(ViswordError, match=r"extra\.png: the file no longer exists"):
        rebuild(writable_collection, "lbp")
    assert (writable_collection.info()["recipe"], len(list_generations(writable_collection))) == ("salient", 1)
    (tmp_path / "away.png").rename(extra)
    rebuild(writable_collection, "lbp")
    assert (
        writable_collection.info()["recipe"],
        writable_collection.count(),
        writable_collection.search(extra)[0].labels,
    ) == ("lbp", 161, ["kept"])
    assert ingest(writable_collection, scene_directory).unchanged == 160
