"""Manifests and directories give values, and never overwrite what people entered."""

import csv
import gzip

import openpyxl
import pytest

from support.images import write_clip, write_slice, write_still
from support.internals import get_labels, list_frame_labels
from visword_ingest import ingest
from visword_ingest.directory_labels import DirectoryLabeler
from visword_ingest.sources import list_files


@pytest.fixture
def ingest_table(fast_collection, tmp_path):
    def write_and_ingest(text, name="labels.csv", sources=tmp_path, **options):
        if name.endswith(".xlsx"):
            workbook = openpyxl.Workbook()
            for row in csv.reader(text.splitlines()):
                workbook.active.append(row)
            workbook.save(tmp_path / name)
        else:
            (tmp_path / name).write_text(text)
        return ingest(fast_collection, sources, manifest=tmp_path / name, **options)

    return write_and_ingest


def test_only_a_cell_that_changes_to_another_value_replaces_a_manual_one(fast_collection, ingest_table, tmp_path):
    paths = [write_still(tmp_path / f"{name}.jpg", seed) for seed, name in enumerate("ab")]
    ingest_table("path,label,age\na.jpg,polyp,60\nb.jpg,polyp,61")
    fast_collection.relabel(paths[0], "ulcer", fields={"reader": "second"})
    for text, name, other_label in [
        ("age,path,label\n60,a.jpg,polyp\n61,b.jpg,polyp", "labels.csv", "polyp"),
        ("path,label,age,sex\na.jpg,polyp,70,f\nb.jpg,polyp,61,m", "labels.csv", "polyp"),
        ("path,label,age\na.jpg,,60\nb.jpg,,61", "labels.csv", ""),
        ("path,label,age\na.jpg,polyp,60\nb.jpg,polyp,61", "labels.xlsx", "polyp"),
        ("path,age\na.jpg,60\nb.jpg,61", "labels.csv", ""),
        ("path,label,age\na.jpg,polyp,60", "labels.csv", ""),
    ]:
        assert ingest_table(text, name).manual_values == 0
        assert get_labels(fast_collection, tmp_path) == {"a.jpg": "ulcer", "b.jpg": other_label}
    assert [fast_collection.get(path).fields for path in paths] == [{"age": 60, "reader": "second"}, {}]

    assert ingest_table("path,label\na.jpg,tumour", dry_run=True).manual_values == 1
    assert fast_collection.get(paths[0]).labels == ["ulcer"]
    assert (ingest_table("path,label\na.jpg,tumour").manual_values, fast_collection.get(paths[0]).labels) == (
        1,
        ["tumour"],
    )
    fast_collection.undo()
    ingest_table("path,label\na.jpg,tumour")
    assert fast_collection.get(paths[0]).labels == ["ulcer"]


def test_two_manifests_add_up_and_a_new_batch_removes_nothing(fast_collection, ingest_table, tmp_path):
    paths = [write_still(tmp_path / f"{seed}.jpg", seed) for seed in range(3)]
    ingest_table("path,label\n0.jpg,polyp\n1.jpg,polyp", sources=())
    ingest_table("path,age\n0.jpg,60", "clinical.csv", sources=())
    ingest_table("path,label\n0.jpg,polyp", sources=())
    ingest_table("path,label\n2.jpg,ulcer", sources=())
    records = list(map(fast_collection.get, paths))
    assert [(record.labels, record.fields) for record in records] == [
        (["polyp"], {"age": 60}),
        ([], {}),
        (["ulcer"], {}),
    ]


def test_a_removed_column_goes_also_from_the_rows_of_missing_files(fast_collection, ingest_table, tmp_path):
    paths = [write_still(tmp_path / f"{seed}.jpg", seed) for seed in range(2)]
    ingest_table("path,patient_name\n0.jpg,Canary\n1.jpg,Canary", keep_columns="Patient Name")
    assert fast_collection.count(text="canary") == 2
    paths[1].unlink()
    ingest_table("path,age\n0.jpg,1\n1.jpg,2")
    fast_collection.backup(tmp_path / "backup")
    assert (fast_collection.count(text="canary"), fast_collection.info()["fields"]) == (0, ["age"])
    assert b"Canary" not in gzip.decompress((tmp_path / "backup").read_bytes())


def test_a_row_that_passed_to_another_file_does_not_change_the_replaced_one(fast_collection, ingest_table, tmp_path):
    path = write_still(tmp_path / "a.jpg", 0)
    ingest_table("path,label\na.jpg,polyp")
    fast_collection.relabel(path, "ulcer")
    write_still(path, 1)
    assert "now hold another picture" in ingest_table("path,label\na.jpg,polyp").notes[0]
    path.rename(tmp_path / "b.jpg")
    ingest_table("path,label\na.jpg,cyst")
    write_still(tmp_path / "returned.jpg", 0)
    ingest(fast_collection, tmp_path)
    assert get_labels(fast_collection, tmp_path) == {"b.jpg": "cyst", "returned.jpg": "ulcer"}


def test_rows_for_frames_ranges_directories_and_patients(fast_collection, ingest_table, tmp_path):
    video = write_clip(tmp_path / "exam.mp4", range(6))
    write_still(tmp_path / "p1/a/0.jpg", 0), write_still(tmp_path / "p1/1.jpg", 1)
    write_slice(tmp_path / "IM1", 0, PatientID="1000001"), write_slice(tmp_path / "IM2", 1, PatientID="1000002")
    ingest_table("path,frame,label\nexam.mp4,3,bleeding")
    assert list_frame_labels(fast_collection, video) == ["", "", "", "bleeding", "", ""]
    report = ingest_table(
        "path,frame,patient_id,label\nexam.mp4,,,normal\nexam.mp4,2-3,,ulcer\nexam.mp4,3,,bleeding\nexam.mp4,9,,late\n"
        "p1,,,outer\np1/a/,,,inner\n,,1000001,tumour\n1000002,,,cyst\n,,1000003,absent"
    )
    assert list_frame_labels(fast_collection, video) == [
        "normal",
        "normal",
        "ulcer",
        "ulcer;bleeding",
        "normal",
        "normal",
    ]
    stills = {path: labels for path, labels in get_labels(fast_collection, tmp_path).items() if isinstance(path, str)}
    assert stills == {"p1/a/0.jpg": "inner", "p1/1.jpg": "outer", "IM1": "tumour", "IM2": "cyst"}
    assert [(row.line, row.reason) for row in report.rows_without_file] == [
        (5, "the file's last indexed frame is 5"),
        (10, "no DICOM file has this patient's ID"),
    ]
    fast_collection.relabel(video, "clear")
    assert list_frame_labels(fast_collection, video) == ["clear", "clear", "ulcer", "ulcer;bleeding", "clear", "clear"]
    ingest_table("Patient ID,age\n1000002,70", "patients.csv", sources=())
    assert fast_collection.get(tmp_path / "IM2").fields["age"] == 70
    for sources in (
        tmp_path,
        tmp_path / "p1",
    ):  # a patient's row does not displace the row of a file outside the sources
        ingest_table("path,mrn,label,sex\nIM1,,own,\n,1000001,,f\np1,,outer,", sources=sources)
        record = fast_collection.get(tmp_path / "IM1")
        assert (record.labels, record.fields["sex"]) == (["own"], "f")


def test_a_manifests_patient_id_is_the_hashed_group_and_names_are_left_out(fast_collection, ingest_table, tmp_path):
    write_still(tmp_path / "0.jpg", 0), write_slice(tmp_path / "IM1", 0, PatientID="1000001")
    report = ingest_table("File Name,Diagnosis,Patient ID,Patient Name,DOB\n0.jpg,ulcer,1000001,Canary,01/02/1961")
    record = fast_collection.get(tmp_path / "0.jpg")
    assert (record.fields, record.group) == ({"diagnosis": "ulcer"}, fast_collection.get(tmp_path / "IM1").group)
    assert "1000001" not in record.group
    assert [fast_collection.count(filters=[f"{name}=1000001"]) for name in ("group", "Patient ID")] == [2, 2]
    assert "hashed group" in report.notes[0]
    assert "left out: patient_name, dob" in report.notes[1]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (
            ["train/benign/1.jpg", "test/benign/1.jpg", "Testing/bleeding/active/1.jpg"],
            ["benign", "benign", "bleeding/active"],
        ),
        (["xray/seg_train/NORMAL/1.jpg", "benign/val/1.jpg", "train/images/1.jpg"], ["NORMAL", "benign", ""]),
        (["train/1.jpg", "test/1.jpg"], ["", ""]),
        (["train/1.jpg", "bus/1.jpg"], ["train", "bus"]),
        (["val/train/1.jpg", "val/bus/1.jpg"], ["train", "bus"]),
        (["benign/1.dcm", "train/1/1.dcm", "tumour/AB77/CT chest/axial/1.dcm"], ["benign", "1", "tumour"]),
        (["PA/1.dcm", "PE/1.dcm", "cases/1.dcm", "PA0/1.dcm", "case_B/1.dcm"], ["PA", "PE", "cases", "", ""]),
        (["patient1/study1/series1/IM1", "Doe_Jane/IM1", "x/y/z/IM1", "1.2.840.1/IM1", "x/ST1/IM1"], [""] * 5),
    ],
)
def test_directory_labels(tmp_path, paths, expected):
    for path in paths:
        options = {} if path.endswith(".jpg") else {"PatientID": "AB77", "PatientName": "Doe^Jane"}
        (write_slice if options else write_still)(tmp_path / path, 0, **options)
    labeler = DirectoryLabeler(listing := list_files(tmp_path))
    assert [";".join(labeler.get_labels(listing.files[str(tmp_path / path)])) for path in paths] == expected
