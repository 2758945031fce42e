import pytest

from support.images import generate_scene, save_image
from visword import InputError
from visword_ingest import evaluate


def test_the_metric_generalizes_survives_a_rebuild_and_can_be_removed(collection_factory, tmp_path):
    from support.images import TINTS, draw_lesion

    def write(directory, numbers):
        for index in numbers:
            pixels = generate_scene(index, list(TINTS)[index % 4])
            save_image(
                draw_lesion(pixels, 50 + index % 90, 100, 10) if index % 8 < 4 else pixels,
                directory / ("lesion" if index % 8 < 4 else "clear") / f"{index}.png",
            )
        return sorted(directory.glob("*/*.png"))

    collection, paths = collection_factory(), write(tmp_path / "train", range(120))
    write(tmp_path / "test", range(200, 232))
    collection.add(paths)
    with pytest.raises(InputError, match="learning needs 2 labels that each have 5 images"):
        collection.learn()
    collection.add(paths, labels=[path.parent.name for path in paths])

    def precision():
        return evaluate(collection, queries=tmp_path / "test")[0].summary()["p@10"]

    before, hits = precision(), collection.search(paths[0])
    report = collection.learn(["knn"]).metric
    assert report.kept
    assert report.gain > 0.1
    assert precision() > before + 0.1
    assert collection.search(paths[0])[0].path == str(paths[0])
    with pytest.raises(InputError, match="fitted on every query"):
        collection.evaluate()
    collection.rebuild()
    assert precision() > before + 0.1
    assert collection.unlearn()
    assert not collection.unlearn()
    assert not collection.info()["learned"]
    assert collection.search(paths[0])[0] == hits[0]
