"""A row per image as CSV, xlsx or Parquet, streamed. The result is a valid manifest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from more_itertools import chunked, ichunked

from visword.errors import InputError
from visword.metadata.export_rows import LEADING_COLUMNS, TOKEN_COLUMN, format_token, get_column_name
from visword.metadata.normalization import BUILT_IN_FIELDS, escape_unprintable
from visword.metadata.record import Record
from visword.reports.csv_export import stream_csv
from visword.runtime.extras import import_extra
from visword.runtime.files import open_atomic
from visword.solr.index import Index

MAX_XLSX_ROWS = 1_048_575  # below the header; further rows continue on further sheets
MAX_XLSX_CELL_LENGTH = 32_767
_PARQUET_ROW_GROUP_SIZE = 50_000


class ExportTable(NamedTuple):
    """The names of the `columns`, the `numeric_columns` among them, and the `rows`, which are read on demand."""

    columns: list[str]
    numeric_columns: set[str]
    rows: Iterator[list[object]]


def build_export_table(index: Index, filters: Sequence[str], max_cell_length: int | None = None) -> ExportTable:
    """Return the images of `index` that match `filters`, by path and frame, with text cut at `max_cell_length`."""
    field_names = [name for name in index.statistics.field_names if name not in BUILT_IN_FIELDS]
    column_names = {name: get_column_name(name) for name in field_names}
    columns = [*dict.fromkeys([*LEADING_COLUMNS, *column_names.values()]), "suggested", TOKEN_COLUMN]
    numeric_columns = {column_names[name] for name in field_names if index.statistics.is_numeric_field(name)}
    collection_tag = index.settings.get_collection_tag()

    def build_row(record: Record) -> list[object]:
        values = {"path": record.path, "frame": record.frame, "label": ";".join(record.labels), "group": record.group}
        values |= {column_names[name]: value for name, value in record.fields.items() if name in column_names}  # type: ignore[misc]
        cells = {
            name: escape_unprintable(value)[:max_cell_length] if isinstance(value, str) else value
            for name, value in values.items()
        }
        token = format_token(collection_tag, record.id, cells)
        cells |= {"id": record.id, "suggested": ";".join(record.suggested), TOKEN_COLUMN: token}
        return [record.seconds if name == "seconds" else cells.get(name) for name in columns]

    return ExportTable(columns, numeric_columns, map(build_row, index.reader.scan_records_by_path(filters)))


def export_records(index: Index, filters: Sequence[str], path: Path) -> int:
    """Write the images of `index` that match `filters` to `path` in the format of its suffix. Return their number."""
    if not (write_table := _WRITERS.get(path.suffix.lower())):
        raise InputError(f'{path}: unknown format "{path.suffix}"; end the name in {", ".join(_WRITERS)}')
    table = build_export_table(index, filters, MAX_XLSX_CELL_LENGTH if write_table is _write_xlsx else None)
    row_count = 0

    def count_rows() -> Iterator[list[object]]:
        nonlocal row_count
        for row in table.rows:
            row_count += 1
            yield row

    try:
        with open_atomic(path) as file:
            write_table(table._replace(rows=count_rows()), file)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror.lower() if error.strerror else error}") from error
    return row_count


def _write_csv(table: ExportTable, file: BinaryIO) -> None:
    file.writelines(stream_csv(table.columns, table.rows))


def _write_xlsx(table: ExportTable, file: BinaryIO) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    workbook = openpyxl.Workbook(write_only=True)

    def write_sheet(rows: Iterable[list[object]]) -> None:
        sheet = workbook.create_sheet(f"images {len(workbook.worksheets) + 1}")
        sheet.freeze_panes = "A2"
        sheet.append(table.columns)
        for row in rows:
            for column, value in enumerate(row):
                if isinstance(value, str) and value.startswith(("=", "#")):  # or it would be a formula or an error
                    cell = row[column] = WriteOnlyCell(sheet, value)
                    cell.data_type = "s"
            sheet.append([None if value == "" else value for value in row])

    for rows in ichunked(table.rows, MAX_XLSX_ROWS):
        write_sheet(rows)
    if not workbook.worksheets:
        write_sheet(())
    workbook.save(file)


def _write_parquet(table: ExportTable, file: BinaryIO) -> None:
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    types = dict.fromkeys([*table.numeric_columns, "seconds"], (float, arrow.float64())) | {
        "frame": (int, arrow.int64())
    }
    converters, arrow_types = zip(*(types.get(name, (str, arrow.string())) for name in table.columns), strict=True)
    schema = arrow.schema(zip(table.columns, arrow_types, strict=True))
    with parquet.ParquetWriter(file, schema) as writer:
        for rows in chunked(table.rows, _PARQUET_ROW_GROUP_SIZE):
            columns = [
                [None if cell in (None, "") else convert(cell) for cell in cells]
                for convert, cells in zip(converters, zip(*rows, strict=True), strict=True)
            ]
            writer.write_table(arrow.table(columns, schema=schema))


_WRITERS: dict[str, Callable[[ExportTable, BinaryIO], None]] = {
    ".csv": _write_csv,
    ".xlsx": _write_xlsx,
    ".parquet": _write_parquet,
}
