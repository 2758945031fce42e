"""An image keeps its id and its manual values while its file moves, changes, goes and returns."""

import os
import shutil

import pytest

from support.archive_model import STEP_WEIGHTS, ArchiveMachine
from support.images import generate_scene, write_clip, write_slice, write_still
from support.internals import get_labels, list_frame_labels
from support.workers import extract_in_process
from visword import ViswordError
from visword_ingest import ingest


def test_random_work_on_an_archive_loses_and_misplaces_no_label(fast_collection, tmp_path):
    machine = ArchiveMachine(fast_collection, tmp_path, seed=1)
    for step in ("back_up", "restore", "rebuild", "sync_and_undo"):
        machine.run(35, STEP_WEIGHTS | {"restore": 0, "rebuild": 0})
        machine.run(1, {step: 1})
    assert machine.step_counts.keys() == STEP_WEIGHTS.keys()


def test_a_renamed_directory_and_another_mount_point_are_moves(fast_collection, extracted_paths, tmp_path):
    archive = tmp_path / "archive"
    stills = [write_still(archive / f"polyp/{seed}.jpg", seed) for seed in range(3)]
    write_clip(archive / "polyp/exam.mp4", range(3))
    ingest(fast_collection, archive)
    fast_collection.relabel(stills[0], "checked", fields={"reader": "second"})
    fast_collection.relabel(archive / "polyp/exam.mp4", "bleeding", frames=2)
    ids, groups = zip(*((record.id, record.group) for record in fast_collection.records()), strict=True)
    extracted_paths.clear()

    (archive / "polyp").rename(archive / "adenoma")
    assert ingest(fast_collection, archive, sync=True, dry_run=True).moved == 6
    report = ingest(fast_collection, archive, sync=True)
    assert (report.moved, report.added, report.removed, report.manual_values) == (6, 0, 0, 0)
    mount = shutil.copytree(archive, tmp_path / "mount", copy_function=shutil.copy)  # with other mtimes
    shutil.rmtree(archive)
    assert (ingest(fast_collection, mount).moved, ingest(fast_collection, mount).unchanged) == (6, 6)

    assert extracted_paths == []
    assert [(record.id, record.group) for record in fast_collection.records()] == list(zip(ids, groups, strict=True))
    assert list_frame_labels(fast_collection, mount / "adenoma/exam.mp4") == ["adenoma", "adenoma", "bleeding"]
    hit = fast_collection.search(mount / "adenoma/0.jpg")[0]
    assert (hit.path, hit.labels, hit.fields) == (str(mount / "adenoma/0.jpg"), ["checked"], {"reader": "second"})
    assert fast_collection.thumbnail(hit).startswith(b"\xff\xd8")


def test_a_copy_is_a_new_image_and_identical_files_keep_their_own_labels(fast_collection, tmp_path):
    original = write_still(tmp_path / "old/p1/blank.png", 0)
    ingest(fast_collection, tmp_path / "old")
    fast_collection.relabel(original, "first")
    copy = write_still(tmp_path / "old/p2/blank.png", 0)
    assert (ingest(fast_collection, tmp_path / "old").added, fast_collection.get(copy).labels) == (1, ["p2"])
    fast_collection.relabel(copy, "second")
    (tmp_path / "old").rename(tmp_path / "new")
    ingest(fast_collection, tmp_path / "new")
    assert get_labels(fast_collection, tmp_path / "new") == {"p1/blank.png": "first", "p2/blank.png": "second"}


def test_labels_of_late_frames_return_after_a_half_copied_video(fast_collection, tmp_path):
    video = write_clip(tmp_path / "exam.avi", range(30))
    whole = video.read_bytes()
    ingest(fast_collection, tmp_path)
    fast_collection.relabel(video, "normal")
    fast_collection.relabel(video, "bleeding", frames="10..29")
    ids = [record.id for record in fast_collection.records()]
    video.write_bytes(whole[: len(whole) // 2])
    assert ingest(fast_collection, tmp_path, sync=True).manual_values >= 10
    assert 10 < (half_count := fast_collection.count()) < 20
    fast_collection.undo()
    assert fast_collection.count() >= 30
    ingest(fast_collection, tmp_path)
    assert fast_collection.count() == half_count
    video.write_bytes(whole)
    ingest(fast_collection, tmp_path, sync=True)
    assert list_frame_labels(fast_collection, video) == ["normal"] * 10 + ["bleeding"] * 20
    assert [record.id for record in fast_collection.records()] == ids


def test_an_unmounted_subdirectory_is_refused_and_loses_nothing_with_force(fast_collection, tmp_path):
    archive = tmp_path / "archive"
    for seed in range(11):
        write_still(archive / f"{seed}.jpg", seed)
    videos = [write_clip(archive / f"disk/{index}.mp4", range(10 * index, 10 * index + 10)) for index in range(3)]
    ingest(fast_collection, archive)
    fast_collection.relabel(videos[1], "ulcer", frames=4)
    before = get_labels(fast_collection, archive)
    (archive / "disk").rename(tmp_path / "away")
    with pytest.raises(ViswordError, match="30 of the 41 indexed images are missing"):
        ingest(fast_collection, archive, sync=True)
    (archive / "disk").mkdir()
    with pytest.raises(ViswordError, match="disk is empty, and had 30 indexed images"):
        ingest(fast_collection, archive, sync=True)
    assert ingest(fast_collection, archive, sync=True, force=True, dry_run=True).manual_values == 1
    report = ingest(fast_collection, archive, sync=True, force=True)
    assert (report.removed, report.manual_values, fast_collection.count()) == (30, 1, 11)
    assert fast_collection.search(text="ulcer") == []
    assert len(fast_collection.search(archive / "0.jpg", k=50)) == 11
    (tmp_path / "away").replace(archive / "disk")
    assert ingest(fast_collection, archive, sync=True).added == 30
    assert get_labels(fast_collection, archive) == before


def test_edits_during_an_ingest_that_rereads_the_files_hold(fast_collection, tmp_path):
    stills = [write_still(tmp_path / f"{seed}.jpg", seed) for seed in range(2)]
    video = write_clip(tmp_path / "exam.mp4", range(3))
    ingest(fast_collection, tmp_path)
    for seed, path in enumerate(stills):
        write_still(path, seed, quality=90)
    write_clip(video, range(5))
    edits = [
        lambda: fast_collection.relabel([stills[0], video], "meanwhile"),
        lambda: fast_collection.delete(stills[1]),
        lambda: fast_collection.delete(video, frames=1),
    ]
    with extract_in_process(before_task=lambda _: edits and edits.pop()()):
        ingest(fast_collection, tmp_path, workers=1)
    report = ingest(fast_collection, tmp_path)
    assert (report.added, report.unchanged, report.left_out) == (0, 5, 2)
    frames = {("exam.mp4", frame): "meanwhile" for frame in (0, 2, 3, 4)}
    assert get_labels(fast_collection, tmp_path) == {"0.jpg": "meanwhile", **frames}
    assert (ingest(fast_collection, tmp_path, readmit=True).left_out, fast_collection.count()) == (0, 7)


def test_deleting_frame_0_neither_wipes_nor_orphans_the_other_frames(fast_collection, tmp_path):
    video, _ = write_clip(tmp_path / "exam.mp4", range(4)), write_still(tmp_path / "still.jpg", 0)
    ingest(fast_collection, tmp_path)
    fast_collection.relabel(video, "ulcer", frames=2)
    fast_collection.delete(video, frames=0)
    ingest(fast_collection, tmp_path)
    assert list_frame_labels(fast_collection, video) == ["", "ulcer", ""]
    video.unlink()
    assert (ingest(fast_collection, tmp_path, sync=True).removed, fast_collection.count()) == (3, 1)


def test_skip_similar_keeps_a_labelled_frame(fast_collection, tmp_path):
    video = write_clip(tmp_path / "exam.mp4", [0, 0, 0, 1])
    ingest(fast_collection, tmp_path)
    fast_collection.relabel(video, "ulcer", frames=2)
    os.utime(video, (1, 1))
    ingest(fast_collection, tmp_path, skip_similar=True)
    write_clip(video, [0, 0, 0, 1, 2, 2])
    ingest(fast_collection, tmp_path, skip_similar=True)
    assert list_frame_labels(fast_collection, video) == ["", "", "ulcer", "", ""]


@pytest.mark.parametrize("seed", [1, 0], ids=["another picture", "the same picture"])
def test_another_patients_file_at_a_known_path_inherits_nothing(fast_collection, tmp_path, seed):
    path = write_slice(tmp_path / "IM0001", 0, PatientID="1000001", ViewPosition="PA")
    ingest(fast_collection, tmp_path)
    fast_collection.relabel(path, "tumour", fields={"age": 60})
    old = fast_collection.get(path)
    write_slice(path, seed, PatientID="1000002", BodyPartExamined="HAND")
    report = ingest(fast_collection, tmp_path)
    (new,) = fast_collection.records()
    assert (report.added, report.removed, report.manual_values) == (1, 1, 2)
    assert (new.labels, new.fields) == ([], {"modality": "CR", "body_part": "HAND"})
    assert new.id != old.id
    assert new.group != old.group


def test_another_video_with_the_same_title_frames_inherits_nothing(fast_collection, tmp_path):
    video = write_clip(tmp_path / "exam.mp4", [0, 0, 1, 2, 3, 4])
    ingest(fast_collection, tmp_path)
    fast_collection.relabel(video, "ulcer")
    old_records = list(fast_collection.records())
    write_clip(video, [0, 0, 5, 6, 7, 8])
    ingest(fast_collection, tmp_path)
    assert list_frame_labels(fast_collection, video) == [""] * 6
    new_keys = {key for record in fast_collection.records() for key in (record.id, record.group)}
    assert not new_keys & {key for record in old_records for key in (record.id, record.group)}


def test_a_file_that_is_replaced_during_the_job_gets_no_label(fast_collection, tmp_path):
    path = write_still(tmp_path / "1.jpg", 0)
    ingest(fast_collection, tmp_path)
    fast_collection.relabel(path, "ulcer")
    write_still(path, 0, quality=90)
    with extract_in_process(before_task=lambda _: write_still(path, 1)):
        assert "changed during the job" in ingest(fast_collection, tmp_path).failed[0].reason
    ingest(fast_collection, tmp_path)
    assert get_labels(fast_collection, tmp_path) == {"1.jpg": ""}


def test_add_follows_the_same_rules_and_a_name_is_an_identity(fast_collection, tmp_path):
    path = write_still(tmp_path / "a.jpg", 0)
    ids = fast_collection.add(path, labels="ulcer")
    assert fast_collection.add(path.rename(tmp_path / "b.jpg")) == ids
    (new_id,) = fast_collection.add(write_still(path, 1))
    (replacing_id,) = fast_collection.add(write_still(path, 2))
    assert len({*ids, new_id, replacing_id}) == 3
    assert get_labels(fast_collection, tmp_path) == {"a.jpg": "", "b.jpg": "ulcer"}
    named_ids = fast_collection.add(generate_scene(3), names="mine", labels="kept")
    assert fast_collection.add(generate_scene(4), names="mine") == named_ids
    assert fast_collection.get("mine").labels == ["kept"]
