from concurrent.futures import ThreadPoolExecutor

import pytest

from support.images import write_clip, write_still
from support.internals import get_index, get_labels, list_frame_labels
from support.workers import FAST_RECIPE
from visword import Collection, InputError, NotFoundError
from visword_ingest import ingest, rebuild


@pytest.fixture
def video(fast_collection, tmp_path):
    for seed, name in enumerate(["p1/a/0.jpg", "p1/1.jpg", "p10/2.jpg"]):
        write_still(tmp_path / name, seed)
    path = write_clip(tmp_path / "exam.mp4", range(5))
    ingest(fast_collection, tmp_path)
    return path


def test_selection_by_directory_filter_and_frames(fast_collection, video, run_cli, tmp_path):
    def run_command(*arguments, **options):
        return run_cli(*arguments, "-c", fast_collection.name, "--json", **options).lines

    assert run_command("relabel", tmp_path / "p1", "--label", "polyp") == [{"updated": 2}]
    assert run_command("relabel", video, "--frame", "1..2", "--label", "ulcer") == [{"updated": 2}]
    assert run_command("relabel", "--filter", "seconds>=0.4", "--add-label", "late") == [{"updated": 3}]
    assert run_command("relabel", video, "--label", "normal") == [{"updated": 5}]
    assert list_frame_labels(fast_collection, video) == ["normal", "ulcer", "ulcer;late", "late", "late"]
    run_command("relabel", video, "--remove-label", "LATE")
    assert list_frame_labels(fast_collection, video) == ["normal", "ulcer", "ulcer", "", ""]
    assert [line["frame"] for line in run_command("annotate", video, "--frame", "3..9")] == [3, 4]
    assert run_command("delete", "--filter", f"path={tmp_path}/p1/", "--filter", "label=polyp") == [{"deleted": 2}]
    assert run_command("delete", video, "--frame", "1..") == [{"deleted": 4}]
    assert get_labels(fast_collection, tmp_path) == {"p10/2.jpg": "p10", ("exam.mp4", 0): "normal"}
    for arguments in (["delete"], ["relabel", "--label", "x"], ["delete", video, "--frame", "3..1"]):
        run_command(*arguments, status=2)
    with pytest.raises(InputError, match="both empty"):
        fast_collection.delete()
    assert (fast_collection.delete([]), fast_collection.count()) == (0, 2)


def test_history_and_undo(fast_collection, video, run_cli, tmp_path):
    def run_command(*arguments):
        return run_cli(*arguments, "-c", fast_collection.name, "--json").lines

    path, before = tmp_path / "p1/1.jpg", get_labels(fast_collection, tmp_path)
    fast_collection.relabel([path, video], "first")
    fast_collection.relabel(path, "second", group="g")
    fast_collection.delete(path)
    deletion, second, first = run_command("history")
    assert [(line["action"], line["images"], line["undoable"]) for line in (deletion, second, first)] == [
        ("delete", 1, 1),
        ("relabel", 1, 1),
        ("relabel", 6, 5),
    ]
    assert (second["path"], second["description"]) == (str(path), 'label: "first" → "second", group: not manual → "g"')
    assert len(run_command("history", video)) == 1
    (result,) = run_command("undo", first["id"])
    assert (result["undone"], result["images"], result["skipped"]) == (first["id"], 5, 1)
    with pytest.raises(InputError, match="undone already"):
        fast_collection.undo(first["id"])
    assert fast_collection.undo().undone == deletion["id"]
    assert fast_collection.search(path)[0].labels == ["second"]
    assert [fast_collection.undo().undone for _ in range(2)] == [second["id"], first["id"]]
    assert get_labels(fast_collection, tmp_path) == before
    with pytest.raises(NotFoundError, match="no change to undo"):
        fast_collection.undo()
    fast_collection.undo(fast_collection.history()[0].id)
    assert fast_collection.get(path).labels == ["first"]


def test_concurrent_additions_all_hold_across_shards(collection_factory, extracted_paths, tmp_path):
    collection, labels = collection_factory(FAST_RECIPE, shards=2), [f"label{index}" for index in range(6)]
    video = write_clip(tmp_path / "exam.mp4", range(8))
    ingest(collection, tmp_path)
    index = get_index(collection)
    outdated = index.writer.build_documents(list(index.reader.scan_entries()))
    with ThreadPoolExecutor(len(labels)) as executor:
        list(executor.map(lambda label: Collection(collection.name).relabel(video, add_labels=label), labels))
    index.writer.write_documents(outdated, keep_existing=True)  # as a second process does that migrates
    video.rename(tmp_path / "moved.mp4")
    assert ingest(collection, tmp_path).moved == 8
    assert [sorted(hit.labels) for hit in collection.search(tmp_path / "moved.mp4")] == [labels] * 8


def test_removed_images_outlive_a_change_of_extractors(fast_collection, video, tmp_path):
    away = tmp_path.with_name(f"{tmp_path.name}-away.jpg")
    fast_collection.relabel([video, tmp_path / "p1/1.jpg"], "kept")
    before = get_labels(fast_collection, tmp_path)
    fast_collection.delete(video, frames=3)
    (deletion,) = fast_collection.history(limit=1)
    (tmp_path / "p1/1.jpg").rename(away)
    ingest(fast_collection, tmp_path, sync=True)
    rebuild(fast_collection, "lbp")
    fast_collection.undo(deletion.id)
    away.rename(tmp_path / "p1/1.jpg")
    ingest(fast_collection, tmp_path)
    assert get_labels(fast_collection, tmp_path) == before
    assert fast_collection.search(tmp_path / "p1/1.jpg")[0].score > 0.9999
