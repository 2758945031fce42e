"""What the first ingest makes of a migrated collection, whose values have no origin and whose files have no digest."""

import os
import shutil

from support.format_1 import compute_row_stamp, downgrade_collection
from support.images import write_clip, write_slice, write_still
from support.internals import get_labels, list_frame_labels
from visword_ingest import ingest


def test_values_that_the_manifest_does_not_explain_are_manual(fast_collection, extracted_paths, tmp_path):
    archive = tmp_path / "archive"
    paths = [write_still(archive / f"{seed}.jpg", seed) for seed in range(5)]
    ingest(fast_collection, archive)
    manual_labels = {"1.jpg": ["ulcer"], "2.jpg": []}

    def edit_record(record, _):
        name = os.path.basename(record["path"])
        fields = {"age": 60.0} if name == "2.jpg" else {"age": 60.0, "patient_name": "Canary"}
        record["row_stamp"] = compute_row_stamp(["polyp"], None, fields)
        record["labels"], record["fields"] = manual_labels.get(name, ["polyp"]), fields | {"age": 60}
        record["fields"] |= {"1.jpg": {"reader": "second"}, "2.jpg": {"patient_name": "Manual"}}.get(name, {})

    downgrade_collection(fast_collection, tmp_path / "backup", edit_record)
    extracted_paths.clear()
    manifest = archive / "labels.csv"
    manifest.write_text("path,label,age\n0.jpg,polyp,60\n1.jpg,polyp,60\n2.jpg,polyp,60\n3.jpg,cyst,60\n4.jpg,,60")
    report = ingest(fast_collection, archive, manifest=manifest)
    assert [fast_collection.get(path).labels for path in paths] == [["polyp"], ["ulcer"], [], ["cyst"], []]
    assert (extracted_paths, report.manual_values, fast_collection.count(text="canary")) == ([], 0, 0)
    manifest.write_text("path,label\n0.jpg,\n1.jpg,")
    ingest(fast_collection, archive, manifest=manifest)
    assert get_labels(fast_collection, archive) == dict.fromkeys(map(os.path.basename, paths), "") | {"1.jpg": "ulcer"}
    assert [fast_collection.get(path).fields for path in paths[1:3]] == [
        {"reader": "second"},
        {"patient_name": "Manual"},
    ]


def test_files_that_moved_without_a_digest_are_recognized(fast_collection, extracted_paths, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    for seed in range(3):
        write_still(old / f"train/benign/{seed}.jpg", seed)
    write_clip(old / "exam.mp4", range(4)), write_clip(old / "headless.mp4", range(4, 8))
    ingest(fast_collection, old)

    def edit_record(record, _):
        is_manual = record["path"].endswith("0.jpg") or record["frame"] == 2
        record["labels"] = ["manual"] if is_manual else ["train/benign"] * (record["frame"] is None)
        return not (record["path"].endswith("headless.mp4") and record["frame"] == 0)

    records = downgrade_collection(fast_collection, tmp_path / "backup", edit_record)
    shutil.copytree(old, new, copy_function=shutil.copy)
    shutil.rmtree(old)
    (new / "train/benign/0.jpg").rename(new / "renamed.jpg")
    write_still(new / "train/benign/2.jpg", 99)
    extracted_paths.clear()
    report = ingest(fast_collection, new)
    assert (report.moved, report.added) == (9, 2)
    assert set(map(os.path.basename, extracted_paths)) == {"2.jpg", "headless.mp4"}
    assert records.keys() < {record.id for record in fast_collection.records()}
    assert [fast_collection.get(new / name).labels for name in ("renamed.jpg", "train/benign/1.jpg")] == [
        ["manual"],
        ["benign"],
    ]
    for name in ("exam.mp4", "headless.mp4"):
        assert list_frame_labels(fast_collection, new / name) == ["", "", "manual", ""]


def test_migrated_groups_are_stretched_and_then_corrected_from_the_headers(fast_collection, tmp_path):
    archive = tmp_path / "archive"
    headers = {
        "1000001/study/series/0.dcm": {"PatientID": "1000001"},
        "1.dcm": {"PatientID": "ANONYMOUS", "StudyInstanceUID": "1.2.3"},
        "2.dcm": {"PatientID": "ANONYMOUS", "StudyInstanceUID": "1.2.4"},
    }
    paths = [write_slice(archive / name, seed, **header) for seed, (name, header) in enumerate(headers.items())]
    still = write_still(archive / "3.jpg", 3)
    ingest(fast_collection, archive)

    def edit_record(record, hash_group):
        name = os.path.relpath(record["path"], archive)
        record["group"] = hash_group(f"dicom:{headers[name]['PatientID']}") if name in headers else "0123456789abcdef"
        record["labels"] = [os.path.dirname(name)] if "/" in name else []

    records = downgrade_collection(fast_collection, tmp_path / "backup", edit_record)
    assert [record.path for record in fast_collection.records() if record.group == records[record.id]["group"]] == [
        str(still)
    ]
    assert fast_collection.count(filters=["group=1000001"]) == 1
    later = write_slice(archive / "later.dcm", 9, PatientID="1000001")
    ingest(fast_collection, archive)
    groups = [fast_collection.get(path).group for path in (*paths, later)]
    assert [groups.index(group) for group in groups] == [0, 1, 2, 0]
    assert fast_collection.info()["labels"] == {}


def test_a_frames_row_that_had_labelled_the_whole_video_labels_one_frame(fast_collection, tmp_path):
    video = write_clip(tmp_path / "archive/exam.mp4", range(3))
    ingest(fast_collection, video)
    values = {
        "labels": ["ulcer"],
        "fields": {"frame": 1},
        "row_stamp": compute_row_stamp(["ulcer"], None, {"frame": 1.0}),
    }
    downgrade_collection(fast_collection, tmp_path / "backup", lambda record, _: record.update(values))
    (tmp_path / "labels.csv").write_text("path,frame,label\narchive/exam.mp4,1,ulcer")
    ingest(fast_collection, manifest=tmp_path / "labels.csv")
    assert list_frame_labels(fast_collection, video) == ["", "ulcer", ""]
