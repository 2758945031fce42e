"""The cells of an xlsx workbook or a Parquet file, as a spreadsheet shows them."""

import io
import itertools
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from visword.errors import InputError
from visword.runtime.extras import import_extra

Rows = Iterator[tuple[int, Sequence[object]]]  # line numbers and cells

_FIXED_WIDTH_FORMAT = re.compile(r"(0+)(?:\.(0+))?")


class InvalidCell(str):
    """The reason why a cell has no usable value. It is an error only in a column that is read."""


def read_xlsx_sheets(path: Path, data: bytes, max_bytes: int) -> Iterator[Rows]:
    """Yield the rows of each visible sheet of the workbook `data`, which is read from `path` and within `max_bytes`."""
    import openpyxl

    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if sum(member.file_size for member in archive.infolist()) > max_bytes:
            raise ValueError(f"decompressed, it exceeds the limit of {max_bytes >> 20} MiB")
        sheets = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        tags = {tag for sheet in sheets for tag in re.findall(rb"<(?:\w+:)?(mergeCell|f)[ />]", sheet)}
        # The streaming reader is much smaller and faster, but does not know merged cells.
        values = openpyxl.load_workbook(io.BytesIO(data), read_only=b"mergeCell" not in tags, data_only=True)
        formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True) if b"f" in tags else None
        for sheet in values.worksheets:
            if sheet.sheet_state == "visible":
                yield _read_sheet(path, sheet, formulas[sheet.title] if formulas else None)
    except Exception as error:  # openpyxl propagates the exceptions of zipfile and of its XML parser
        raise _build_xlsx_error(path, error) from error


def read_parquet_rows(path: Path, data: bytes) -> Rows:
    """Yield the header and the rows of the Parquet file `data`, which is read from `path`."""
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    try:
        file = parquet.ParquetFile(io.BytesIO(data))
        yield 1, file.schema_arrow.names
        rows = (zip(*(column.to_pylist() for column in batch.columns), strict=True) for batch in file.iter_batches())
        for line, row in enumerate(itertools.chain.from_iterable(rows), 2):
            yield line, [";".join(map(str, cell)) if isinstance(cell, list) else cell for cell in row]
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}); write it again") from error


def _read_sheet(path: Path, sheet: Any, formula_sheet: Any) -> Rows:  # noqa: ANN401
    for streamed in (sheet, formula_sheet):
        if hasattr(streamed, "reset_dimensions"):
            streamed.reset_dimensions()  # some programs store wrong ones
    last_rows = {(cells.min_row, cells.min_col): cells.max_row for cells in getattr(sheet, "merged_cells", ())}
    merged: dict[int, tuple[int, object]] = {}  # by column: the last row of a merged range, and its value
    formula_rows = formula_sheet.iter_rows() if formula_sheet else ()
    try:
        for line, (cells, formulas) in enumerate(
            itertools.zip_longest(sheet.iter_rows(), formula_rows, fillvalue=()), 1
        ):
            row = list(map(_get_cell_value, cells))
            for column, (cell, formula) in enumerate(zip(cells, formulas, strict=False)):
                if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                    row[column] = InvalidCell(
                        "the formula has no stored value; open the file in a spreadsheet and save it"
                    )
            for column, value in enumerate(row if last_rows else ()):
                if (line, column + 1) in last_rows:
                    merged[column] = last_rows[line, column + 1], value
                elif merged.get(column, (0,))[0] >= line:
                    row[column] = merged[column][1]
            yield line, row
    except Exception as error:
        raise _build_xlsx_error(path, error) from error


def _get_cell_value(cell: Any) -> object:  # noqa: ANN401
    value = cell.value
    if type(value) in (int, float) and (match := _FIXED_WIDTH_FORMAT.fullmatch(cell.number_format)):
        text = f"{value:0{len(match[0])}.{len(match[2] or '')}f}"  # a code such as 0000001 or 578.10
        return text if float(text) == value else value
    return value


def _build_xlsx_error(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read as xlsx ({error}); save it again as xlsx or CSV")
