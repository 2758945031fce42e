"""Reading a table with a `path` or patient ID column from CSV, TSV, xlsx or Parquet, in the forms that people save."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from more_itertools import take

from visword.errors import InputError
from visword.metadata.export_rows import TOKEN_COLUMN
from visword.metadata.identifying_fields import is_patient_id_field
from visword.metadata.normalization import MAX_FIELD_NAME_LENGTH, normalize_field_name
from visword.runtime.files import decode_text
from visword_ingest.manifest.spreadsheets import InvalidCell, Rows, read_parquet_rows, read_xlsx_sheets

MAX_BYTES = 1 << 30
MAX_HEADER_ROW = 50
SEPARATORS = "\t,;|"
PATIENT_COLUMN = "patient"  # a patient's ID in rows without a path, and otherwise an ordinary field
_ZIP_MAGIC, _PARQUET_MAGIC = b"PK\x03\x04", b"PAR1"
_HEADER_PREFIX_LENGTH = 4  # compared before a row is parsed as a possible repeated header
_PATH_COLUMN_NAMES = (
    *("path", "file_path", "filepath", "image_path", "file", "filename", "file_name", "image"),
    *("video", "directory", "folder"),
)
_ERROR_VALUES = frozenset({"#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"})


@dataclass
class Table:
    """The `columns` by normalized name, and the rows' `line_numbers`. Text also has a `separator` and an `encoding`."""

    columns: dict[str, list[object]]
    line_numbers: list[int]
    separator: str | None = None
    encoding: str | None = None


def read_table(path: Path, encoding: str | None = None) -> Table:
    """Read the rows below the first header in `path`. The `encoding` of text is by default detected."""
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(
                f"{path} has {size >> 20} MiB, above a manifest's limit of {MAX_BYTES >> 20} MiB; split it"
            )
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {(error.strerror or '').lower()}; check the manifest's path") from None
    table = Table({}, [])
    try:
        if data.startswith(_ZIP_MAGIC):
            sheets: Iterable[Rows] = read_xlsx_sheets(path, data, MAX_BYTES)
        elif data.startswith(_PARQUET_MAGIC):
            sheets = [read_parquet_rows(path, data)]
        else:
            sheets = [_read_delimited(path, data, encoding, table)]
        found = [(names, rows) for names, rows in map(_find_header, sheets) if names]
        names = max((names for names, _ in found), key=lambda names: "path" in names, default=[])
        matching = [rows for sheet_names, rows in found if sheet_names == names]
        # A long export continues on further sheets.
        _fill_table(path, table, names, itertools.chain(*(matching if TOKEN_COLUMN in names else matching[:1])))
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}; check its quotation marks") from None
    if not names:
        raise InputError(
            f'{path} has no "path" column in its first {MAX_HEADER_ROW} rows; add a header such as path,label,group'
        )
    return table


def _read_delimited(path: Path, data: bytes, encoding: str | None, table: Table) -> Rows:
    try:
        text, table.encoding = decode_text(data, encoding)
    except LookupError:
        raise InputError(f'unknown encoding "{encoding}"; name one such as utf-8 or cp1250') from None
    except UnicodeError:
        raise InputError(
            f'{path} is not {encoding or "readable"} text, or an xlsx file; save it as "CSV UTF-8" or xlsx'
        ) from None

    def parse_rows(separator: str, *, strict: bool) -> Rows:
        lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        return ((reader.line_num, cells) for cells in reader)

    table.separator = max(SEPARATORS, key=lambda candidate: len(_find_header(parse_rows(candidate, strict=False))[0]))
    return parse_rows(table.separator, strict=True)


def _find_header(rows: Rows) -> tuple[list[str], Iterator[tuple[int, Sequence[object]]]]:
    """Return the column names in `rows`, or [] if there are none, and the rows below them."""
    skipped: list[tuple[int, Sequence[object]]] = []
    for line, cells in itertools.islice(rows, MAX_HEADER_ROW):
        if "path" in (names := _parse_header(cells)):
            return names, rows
        skipped.append((line, cells))
    for index, (_, cells) in enumerate(skipped):
        names = _parse_header(cells)
        if len(take(2, filter(None, names))) > 1 and (PATIENT_COLUMN in names or any(map(is_patient_id_field, names))):
            return names, itertools.chain(skipped[index + 1 :], rows)
    return [], rows


def _parse_header(cells: Iterable[object]) -> list[str]:
    texts = ["" if cell is None else str(cell)[: MAX_FIELD_NAME_LENGTH // 2] for cell in cells]
    names = [normalize_field_name(text) if re.search(r"[^\W_]", text) else "" for text in texts]
    path_name = next((name for name in _PATH_COLUMN_NAMES if name in names), "path")
    synonyms = {path_name: "path", "labels": "label", "groups": "group"}
    return [synonyms.get(name, name) for name in names]


def _fill_table(path: Path, table: Table, names: list[str], rows: Iterable[tuple[int, Sequence[object]]]) -> None:
    if duplicate := next((name for name in names if name and names.count(name) > 1), None):
        raise InputError(f'{path} has two columns called "{duplicate}"; rename one')
    table.columns = {name: [] for name in names if name}
    for line_number, raw_cells in rows:
        cells = ["" if cell is None else cell.strip("\0").strip() if type(cell) is str else cell for cell in raw_cells]
        if table.separator and any(cell != "" for cell in cells[len(names) :]):
            raise InputError(
                f"{path}, line {line_number}: more cells than the header's {len(names)}; "
                f'put quotes around a value that contains "{table.separator}"'
            )
        if any(cell != "" for cell in cells) and not _is_repeated_header(cells, names):
            table.line_numbers.append(line_number)
            for name, cell in zip(names, itertools.chain(cells, itertools.repeat("")), strict=False):
                if name:
                    table.columns[name].append(cell)
    for name, column in table.columns.items():
        for row, cell in enumerate(column):
            if type(cell) is InvalidCell or (type(cell) is str and cell in _ERROR_VALUES):
                cause = (
                    cell if type(cell) is InvalidCell else f"the formula gives {cell}; correct it, or clear the cell"
                )
                raise InputError(f'{path}, line {table.line_numbers[row]}, column "{name}": {cause}')


def _is_repeated_header(cells: Sequence[object], names: list[str]) -> bool:
    first = cells[0]
    return (
        isinstance(first, str)
        and first[:_HEADER_PREFIX_LENGTH].lower() == names[0][:_HEADER_PREFIX_LENGTH]
        and _parse_header(cells) == names
    )
