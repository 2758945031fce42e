import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visword import InputError
from visword.metadata.groups import GroupHasher
from visword_ingest.manifest.cell_types import convert_column
from visword_ingest.manifest.parsing import read_manifest
from visword_ingest.manifest.row_index import RowIndex
from visword_ingest.sources import list_files

CLEAN = "path,label,group,size,exam date\na/1.png,polyp;έλκος,7,1.5,2024-03-31\nb/1.png,normal,8,1200,2024-04-01\n"
EXPECTED = {
    "a/1.png": (["polyp", "έλκος"], "7", {"size": 1.5, "exam_date": "2024-03-31"}),
    "b/1.png": (["normal"], "8", {"size": 1200, "exam_date": "2024-04-01"}),
}


def split_values(row):
    fields = {name: value for name, value in row.values.items() if value != ""}
    return fields.pop("label", []), fields.pop("group", None), fields


def save_workbook(path, rows, edit_sheet=lambda _: None):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    edit_sheet(workbook.active)
    workbook.save(path)


@pytest.fixture
def load_manifest(tmp_path):
    for name in EXPECTED:
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()

    def read(content, **options):
        path = tmp_path / "labels.csv"
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        index = RowIndex(read_manifest(path, **options), listing := list_files(tmp_path), GroupHasher("key"))
        rows = {file: row for file in listing.files for _, row in index.find_rows(file, "", ()).rows}
        records = {file.removeprefix(f"{tmp_path}/"): split_values(row) for file, row in rows.items()}
        return records, index.list_unmatched_rows()

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig").replace(b"\n", b"\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", "\t").encode("utf-16-le"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace(",", ", "),
        "Capsule study, 2024\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace("path,label,group", "Path, LABELS ,Group"),
        CLEAN.replace("a/1", "a\\1").replace("b/1", ".\\B\\1"),
        CLEAN.replace("a/1", "C:\\Users\\lab\\a\\1").replace("b/1.png", "/mnt/old/b/1.PNG"),
        "sep=;\npath;label;group;size;exam "
        'date\na/1.png;"polyp;έλκος";7;1,5;31.03.2024\nb/1.png;normal;8;1.200;01.04.2024\n',
        CLEAN.replace("2024-03-31", "3/31/24").replace("2024-04-01", "4/1/24").replace("1200", '"1,200"'),
        CLEAN.replace("2024-03-31", "31-Mar-2024").replace("2024-04-01", '"April 1, 2024"'),
        CLEAN.replace("2024-03-31", "20240331").replace("2024-04-01", "2024/04/01 00:00:00"),
        CLEAN.replace(";έλκος", "") + "a/1.png,έλκος,7,1.5,2024-03-31\n",
    ],
)
def test_a_manifest_as_people_save_it_reads_like_a_clean_one(load_manifest, content):
    assert load_manifest(content) == (EXPECTED, [])


def test_xlsx(load_manifest, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet()
    for row in (
        ["Labels"],
        [],
        ["File name", "Label", "Group", "Size", "Exam date"],
        ["a/1.png", "polyp; έλκος", 7, 1.5, datetime.datetime(2024, 3, 31)],
        ["b/1.png", "normal", 8.0, "1200", "2024-04-01"],
    ):
        sheet.append(row)
    book.save(tmp_path / "labels.csv")
    assert load_manifest(None) == (EXPECTED, [])


def test_rows_without_a_file_are_reported_and_never_given_to_another(load_manifest):
    records, unmatched = load_manifest("path,label\na/1.png,x\nc/1.png,y\nD:\\c\\1.png,z\n,w\n")
    assert list(records) == ["a/1.png"]
    assert [(row.line, row.reason) for row in unmatched] == [
        (3, "no such file"),
        (4, "no such file"),
        (5, "the row has no path"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,label\na/1.png,x\n", 'no "path" column'),
        ("path,label\n1.png,x\n", 'line 2: "1.png" may mean'),
        ("path,day\na/1.png,01/02/2024\n", 'line 2, column "day".*--dates dmy'),
        ('path,size\na/1.png,"1,234"\n', "may mean 1234.0 or 1.234"),
        ("path;label\na/1.png;x;y\n", "line 2: more cells than the header"),
        ("path,group\na/1.png,x\na/1.png,y\n", "lines 2 and 3"),
        ("path,Label,label\na/1.png,x,y\n", 'two columns called "label"'),
        ('path,label\na/1.png,"x\nb/1.png,y\n', "quotation marks"),
        ("path,DOB\na/1.png,15/03/61\nb/1.png,15/03/27\n", 'line 3, column "dob": the century of "15/03/27"'),
        ("path,Date of Birth\na/1.png,3-Mar-20\n", "the century"),
        ("path,frame\na/1.png,5..3\n", 'line 2, column "frame": invalid frame'),
        ("path,label\na/1.png,#REF!\n", "the formula gives #REF!"),
    ],
)
def test_an_ambiguous_manifest_is_refused_with_the_cause(load_manifest, content, message):
    with pytest.raises(InputError, match=message):
        load_manifest(content)


def test_the_order_of_a_date_can_be_given(load_manifest):
    for order, expected in (("dmy", "2024-02-01"), ("mdy", "2024-01-02")):
        assert load_manifest("path,day\na/1.png,01/02/2024\n", dates=order)[0]["a/1.png"][2] == {"day": expected}


def test_codes_stay_text():
    cells = ["007", "12345678901234567890", "1121-127-700-500", "n/a", "12", "unknown"]
    assert convert_column("code", cells, decimal_comma_likely=False, dates=None) == [*cells[:3], "", 12, "unknown"]


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.booleans())
def test_numbers_survive_either_decimal_mark(cents, comma):
    cells = [f"{value / 100:,.2f}".translate(str.maketrans(",.", ".,") if comma else {}) for value in cents]
    assert convert_column("price", cells, decimal_comma_likely=comma, dates=None) == [value / 100 for value in cents]


def test_day_counts_wide_digits_padding_and_joiners(tmp_path):
    label = "خون\u200cریزی"
    (tmp_path / "m.csv").write_text(
        f"path,label,Exam Date,size,candidate\n1.png,{label}\0,45382,１２．５,45382\n", "utf-8"
    )
    fields = {"exam_date": "2024-03-31", "size": 12.5, "candidate": 45382}
    assert split_values(read_manifest(tmp_path / "m.csv").rows[0]) == ([label], None, fields)


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["hémorragie", "ulcère;Müller"]),
        ("cp1250", ["wrzód żołądka", "świeże"]),
        ("cp1251", ["язва", "кровь"]),
    ],
)
def test_legacy_code_pages_are_detected_and_named(tmp_path, encoding, labels):
    (path := tmp_path / "m.csv").write_bytes(f"path,label\n1.png,{labels[0]}\n2.png,{labels[1]}\n".encode(encoding))
    manifest = read_manifest(path)
    assert [";".join(row.values["label"]) for row in manifest.rows] == labels
    assert f'Windows-{encoding[2:]}, as in "{labels[0]}"' in manifest.notes[0]
    assert read_manifest(path, encoding=encoding).notes == []
    for name, message in (("utf-8", "is not utf-8 text"), ("klingon", "unknown encoding")):
        with pytest.raises(InputError, match=message):
            read_manifest(path, encoding=name)


@pytest.mark.parametrize("marker", ["NA", "#N/A", "n/a", "-", "NULL"])
def test_missing_value_markers_are_empty_cells(load_manifest, marker):
    assert load_manifest(f"path,label,group,note\na/1.png,{marker},{marker},{marker}")[0] == {"a/1.png": ([], None, {})}


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("icd9", ["578.10", "250.00", "578.9", "12"], ["578.10", "250.00", 578.9, 12]),
        ("finding", ["578.10", "578.1"], ["578.10", 578.1]),
        ("finding", ["578.10", "V45.81"], ["578.10", "V45.81"]),
        ("size", ["12E3", "12.50", "1.2E+04"], ["12E3", 12.5, 12000]),
    ],
)
def test_codes_keep_their_spelling(name, cells, expected):
    assert convert_column(name, cells, decimal_comma_likely=False, dates=None) == expected


def test_xlsx_is_read_as_a_spreadsheet_shows_it(load_manifest, tmp_path):
    def edit_sheet(sheet):
        for cells in ("A1:C1", "B3:B4", "C3:C4"):
            sheet.merge_cells(cells)
        sheet["E3"].number_format = "0000"
        hidden = sheet.parent.create_sheet("old", 0)
        hidden.append(["path", "label"]), hidden.append(["a/1.png", "OLD"])
        hidden.sheet_state, sheet.parent.active = "hidden", 1

    rows = [
        ["Title"],
        ["path", "label", "group", "Exam Date", "block"],
        ["a/1.png", "ulcer", "p1", 45382, 7],
        ["b/1.png"],
    ]
    save_workbook(tmp_path / "labels.csv", rows, edit_sheet)
    assert load_manifest(None)[0] == {
        "a/1.png": (["ulcer"], "p1", {"exam_date": "2024-03-31", "block": "0007"}),
        "b/1.png": (["ulcer"], "p1", {}),
    }
    save_workbook(tmp_path / "labels.csv", [["path", "label"], ["a/1.png", '="ul"&"cer"']])
    with pytest.raises(InputError, match='line 2, column "label": the formula has no stored value'):
        load_manifest(None)


@pytest.mark.parametrize(
    "paths",
    [
        ["p1/0.jpg"],
        ["0.jpg"],
        ["p1/0.jpg", "a/1.png"],
        ["P1\\0.JPG", "A\\1.png"],
        ["{root}/old/2025/p1/0.jpg", "{root}/a/1.png"],
        ["D:\\lab\\old\\2025\\p1\\0.jpg", "D:\\lab\\a\\1.png"],
    ],
)
def test_the_row_of_a_deleted_file_matches_no_namesake(load_manifest, tmp_path, paths):
    (tmp_path / "2025/p1").mkdir(parents=True)
    (tmp_path / "2025/p1/0.jpg").touch()
    records, unmatched = load_manifest("path,label\n" + "".join(f"{path.format(root=tmp_path)},x\n" for path in paths))
    assert (list(records), [row.line for row in unmatched]) == (["a/1.png"] * (len(paths) - 1), [2])


def test_bare_file_names_match_in_subdirectories(load_manifest, tmp_path):
    for name in ("a/2.png", "b/3.png"):
        (tmp_path / name).touch()
    assert sorted(load_manifest("path,label\n2.png,x\n3.png,y\n")[0]) == ["a/2.png", "b/3.png"]
