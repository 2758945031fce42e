import csv
import datetime

import openpyxl
import pyarrow.parquet
import pytest

from support.images import write_clip, write_still
from support.internals import get_labels
from support.workers import FAST_RECIPE
from visword import InputError
from visword.reports import export
from visword_ingest import ingest

AWKWARD_FIELDS = {"id": "007", "note": "=1+1\n-", "code": "578.10", "day": "01/02/2024", "frame": 9, "size": 1 / 3}


@pytest.fixture
def collection(fast_collection, tmp_path):
    paths = [write_still(tmp_path / f"archive/{seed}.jpg", seed) for seed in range(4)]
    write_clip(tmp_path / "archive/exam.mp4", range(3))
    rows = [f"{seed}.jpg,polyp,{60 + seed},2024-03-0{1 + seed}" for seed in range(4)]
    (tmp_path / "archive/labels.csv").write_text("\n".join(["path,label,age,exam_date", *rows]))
    ingest(fast_collection, tmp_path / "archive", manifest=tmp_path / "archive/labels.csv")
    fast_collection.relabel(paths[0], "ulcer;έλκος", group="NA", fields=AWKWARD_FIELDS)
    return fast_collection


def get_records(collection):
    return sorted((record.to_json() for record in collection.records()), key=lambda r: (r["path"], r.get("frame", 0)))


def edit_csv(path, edit, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter=delimiter))
    edit(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(reversed(rows))


def test_an_unedited_export_changes_nothing_in_any_format(collection, run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "MAX_XLSX_ROWS", 4)
    before = get_records(collection)
    for name in ("all.csv", "all.xlsx", "all.parquet"):
        assert run_cli("export", tmp_path / name, "-c", collection.name, "--json").lines[0]["images"] == 7
        report = ingest(collection, manifest=tmp_path / name)
        assert (report.updated, report.unchanged, report.rows_without_file) == (0, 7, [])
    assert (get_records(collection), len(collection.history())) == (before, 1)
    columns = pyarrow.parquet.read_table(tmp_path / "all.parquet").to_pydict()
    assert list(columns)[:6] == ["id", "path", "frame", "label", "group", "case"]
    assert (columns["frame"][3:], columns["age"][:2], columns["code"][0]) == ([None, 0, 1, 2], [60, 61], "578.10")
    cells = [cell for sheet in openpyxl.load_workbook(tmp_path / "all.xlsx") for row in sheet for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    assert collection.export(tmp_path / "some.csv", filters=["frame=1..2"]) == 2
    with pytest.raises(InputError, match=r"unknown format.*\.csv, \.xlsx, \.parquet"):
        collection.export(tmp_path / "all.txt")


def test_only_the_edited_cells_change(collection, tmp_path):
    path, archive = tmp_path / "all.csv", tmp_path / "archive"
    collection.export(path)
    collection.relabel(archive / "3.jpg", "meanwhile")
    expected = get_records(collection)

    def edit_rows(rows):
        rows[0]["label"], rows[1]["label"], rows[2]["age"], rows[5]["label"] = "tumour", "", "71", "bleeding"
        # A spreadsheet's own changes.
        rows[0] |= {"field_id": "7", "code": "578,1", "size": "0,333333333", "id": "1,23457E+15"}
        for row in rows[:4]:
            row["exam_date"] = datetime.date.fromisoformat(row["exam_date"]).strftime("%d.%m.%Y")

    edit_csv(path, edit_rows)
    report = ingest(collection, manifest=path)
    expected[0]["labels"], expected[1]["labels"], expected[5]["labels"] = ["tumour"], [], ["bleeding"]
    expected[2]["fields"]["age"] = 71
    assert (report.updated, get_records(collection)) == (4, expected)
    ingest(collection, archive, manifest=archive / "labels.csv")
    assert get_records(collection) == expected

    collection.relabel(archive / "0.jpg", "later")
    edit_csv(path, lambda rows: rows[-2].update(label="polyp"), ";")
    ingest(collection, archive, manifest=path)
    assert [get_labels(collection, archive)[name] for name in ("0.jpg", "1.jpg")] == ["later", "polyp"]


def test_an_export_without_tokens_and_one_from_another_collection(collection, collection_factory, tmp_path):
    path, other = tmp_path / "all.xlsx", collection_factory(FAST_RECIPE)
    collection.relabel(tmp_path / "archive/exam.mp4", "bleeding", frames=1)
    collection.relabel(tmp_path / "archive/0.jpg", group="p1", fields={"day": "", "note": "+", "size": 0.5})
    collection.export(path)
    ingest(other, manifest=path)
    expected = get_records(collection)
    assert get_records(other) == expected

    workbook = openpyxl.load_workbook(path)
    workbook.active.delete_cols(workbook.active.max_column)
    workbook.active["D2"], expected[0]["labels"] = "tumour", ["tumour"]
    workbook.save(path)
    assert (ingest(collection, manifest=path).updated, get_records(collection)) == (1, expected)
