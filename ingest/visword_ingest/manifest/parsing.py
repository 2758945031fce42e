"""Conversion of a table to rows that name files, frames, directories or patients."""

import functools
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from visword.errors import InputError
from visword.metadata.edits import normalize_named_value
from visword.metadata.export_rows import FIELD_PREFIX, READ_ONLY_COLUMNS
from visword.metadata.frames import parse_frame_range
from visword.metadata.groups import Subject, parse_subject
from visword.metadata.identifying_fields import is_birth_date_field, is_identifying_field, is_patient_id_field
from visword.metadata.irma import CODE_FORMAT, is_irma_code, resembles_irma_code
from visword.metadata.manifest_layers import compute_manifest_source
from visword.metadata.normalization import is_missing_marker, normalize_field_name
from visword.metadata.provenance import GROUP, LABEL, MAX_FIELDS_PER_IMAGE, Value, Values
from visword_ingest.manifest.cell_types import (
    AmbiguousCellError,
    DateOrder,
    check_birth_years,
    convert_column,
    format_cell,
)
from visword_ingest.manifest.exports import ExportedRow, ExportTarget, is_export, split_exported_rows
from visword_ingest.manifest.tables import PATIENT_COLUMN, Table, read_table

_FRAME_BOUND_COLUMNS = (
    ("start_frame", "end_frame"),
    ("first_frame", "last_frame"),
    ("frame_start", "frame_end"),
    ("from_frame", "to_frame"),
)
_ISSUER_COLUMNS = ("issuer_of_patient_id", "issuerofpatientid", "issuer")
_MAX_SAMPLE_LENGTH = 40


class Row(NamedTuple):
    """The `line` number of a row, its `path` as written, its `frames` and `patient` if any, and its `values`."""

    line: int
    path: str
    frames: range | None
    patient: Subject | None
    values: Values


@dataclass
class Manifest:
    """The manifest at `path`.

    Attributes:
        rows: The rows that describe files.
        exported_rows: The rows that the collection itself had exported, which are edits of single images.
        has_labels: Whether it has a label column.
        notes: What the user should know about how it was read.
    """

    path: Path
    rows: list[Row] = field(default_factory=list)
    exported_rows: list[ExportedRow] = field(default_factory=list)
    has_labels: bool = False
    notes: list[str] = field(default_factory=list)

    @functools.cached_property
    def source(self) -> str:
        """Its identity in the images' provenance."""
        return compute_manifest_source(self.path)


def read_manifest(
    path: str | os.PathLike[str],
    *,
    dates: DateOrder | None = None,
    encoding: str | None = None,
    keep_columns: Collection[str] = (),
    target: ExportTarget | None = None,
) -> Manifest:
    """Read and validate the manifest at `path`, for the existing collection `target` if there is one.

    `dates`, `encoding` and `keep_columns` are as for `ingest`.
    """
    table = read_table(Path(path), encoding)
    manifest = Manifest(Path(path), has_labels=LABEL in table.columns)
    if not encoding and not (table.encoding or "utf").lower().startswith(("utf", "ascii")):
        manifest.notes.append(_describe_encoding(table))
    kept = set(map(normalize_field_name, keep_columns))
    if unknown := kept - table.columns.keys():
        raise InputError(f'{path} has no column "{unknown.pop()}" to keep; it has: {", ".join(table.columns)}')
    converter = _ColumnConverter(manifest, table, dates)
    if has_export_columns := is_export(table):
        if target:
            editable = [name for name in table.columns if name in kept or not is_identifying_field(name)]
            manifest.exported_rows = split_exported_rows(
                table, target, editable, converter.convert_cells, manifest.source
            )
        table.columns = {name: cells for name, cells in table.columns.items() if name not in READ_ONLY_COLUMNS}
    paths = list(map(format_cell, table.columns.pop("path", [""] * len(table.line_numbers))))
    frame_ranges = _pop_frame_ranges(manifest, table)
    patients = _pop_patients(manifest, table, paths, kept)
    _drop_identifying_columns(manifest, table, kept)
    if (field_count := len(table.columns.keys() - {LABEL, GROUP})) > MAX_FIELDS_PER_IMAGE:
        raise InputError(f"{path} has {field_count} fields, above the limit of {MAX_FIELDS_PER_IMAGE}; delete some")
    columns = {
        name.removeprefix(FIELD_PREFIX) if has_export_columns else name: converter.convert_cells(
            name, cells, table.line_numbers
        )
        for name, cells in table.columns.items()
    }
    for index, line in enumerate(table.line_numbers):
        values = {name: column[index] for name, column in columns.items()}
        manifest.rows.append(Row(line, paths[index], frame_ranges[index], patients[index], values))
    _check_irma_codes(manifest)
    return manifest


class _ColumnConverter(NamedTuple):
    manifest: Manifest
    table: Table
    dates: DateOrder | None

    def convert_cells(self, name: str, cells: Sequence[object], lines: Sequence[int]) -> list[Value]:
        """Return the normalized values of the `cells` in the column `name`, which are on `lines`."""
        if name in (LABEL, GROUP):
            converted: Sequence[object] = ["" if is_missing_marker(text) else text for text in map(format_cell, cells)]
        else:
            try:
                converted = convert_column(
                    name, cells, decimal_comma_likely=self.table.separator == ";", dates=self.dates
                )
            except AmbiguousCellError as error:
                raise _build_cell_error(self.manifest, lines[error.row], name, error) from None
        normalized: dict[tuple[type, object], Value] = {}
        for cell, line in zip(converted, lines, strict=True):
            try:
                if (type(cell), cell) not in normalized:
                    normalized[type(cell), cell] = normalize_named_value(name, cell)
            except InputError as error:
                raise InputError(f"{self.manifest.path}, line {line}: {error}") from None
        return [normalized[type(cell), cell] for cell in converted]


def _pop_frame_ranges(manifest: Manifest, table: Table) -> list[range | None]:
    columns = table.columns
    if bounds := next((names for names in _FRAME_BOUND_COLUMNS if all(name in columns for name in names)), None):
        name, pairs = bounds[0], zip(*(map(_format_optional_cell, columns.pop(name)) for name in bounds), strict=True)
        texts = [f"{first}..{last or first}" if first else last and f"..{last}" for first, last in pairs]
    else:
        name = "frames" if "frame" not in columns and _has_ranges(columns.get("frames", ())) else "frame"
        texts = list(map(_format_optional_cell, columns.pop(name, [""] * len(table.line_numbers))))
    ranges: list[range | None] = []
    for text, line in zip(texts, table.line_numbers, strict=True):
        try:
            ranges.append(parse_frame_range(text) if text else None)
        except InputError as error:
            raise _build_cell_error(manifest, line, name, error) from None
    return ranges


def _has_ranges(cells: Sequence[object]) -> bool:
    """Return whether the `cells` of a column `frames` name frames, and do not count them."""
    return any(isinstance(cell, str) and cell[:1].isdigit() and not cell.isdigit() for cell in cells)


def _pop_patients(manifest: Manifest, table: Table, paths: list[str], kept: set[str]) -> list[Subject | None]:
    columns, blanks = table.columns, [""] * len(paths)
    if name := next((name for name in columns if is_patient_id_field(name)), None):
        cells = columns[name] if name in kept else columns.pop(name)
        if any(paths) and name not in kept:
            manifest.notes.append(f'the column "{name}" identifies patients, so it is stored only as a hashed group')
    elif PATIENT_COLUMN in columns and not all(paths):
        cells = ["" if path else cell for path, cell in zip(paths, columns[PATIENT_COLUMN], strict=True)]
        columns[PATIENT_COLUMN] = [
            cell if path else "" for path, cell in zip(paths, columns[PATIENT_COLUMN], strict=True)
        ]
    else:
        return [None] * len(paths)
    issuers = next((columns.pop(name) for name in _ISSUER_COLUMNS if name in columns), blanks)
    patients = [parse_subject(_format_optional_cell(cell)) for cell in cells]
    return [
        patient._replace(issuer=_format_optional_cell(issuer) or patient.issuer) if patient.has_patient_id else None
        for patient, issuer in zip(patients, issuers, strict=True)
    ]


def _drop_identifying_columns(manifest: Manifest, table: Table, kept: set[str]) -> None:
    for name in filter(is_birth_date_field, table.columns):
        try:
            check_birth_years(table.columns[name])
        except AmbiguousCellError as error:
            raise _build_cell_error(manifest, table.line_numbers[error.row], name, error) from None
    if dropped := [name for name in table.columns if is_identifying_field(name) and name not in kept]:
        table.columns = {name: cells for name, cells in table.columns.items() if name not in dropped}
        manifest.notes.append(
            f"columns that identify patients are left out: {', '.join(dropped)}. --keep-column NAME stores one"
        )


def _describe_encoding(table: Table) -> str:
    cells = (cell for name, column in table.columns.items() if not is_identifying_field(name) for cell in column)
    sample = next((cell for cell in cells if isinstance(cell, str) and not cell.isascii()), "")[:_MAX_SAMPLE_LENGTH]
    example = f', as in "{sample}"' if sample else ""
    return f"the manifest was read as {table.encoding}{example}; if that is wrong, give --encoding"


def _check_irma_codes(manifest: Manifest) -> None:
    """If most labels are IRMA codes, reject a malformed one."""
    labels = [(row.line, label) for row in manifest.rows for label in row.values.get(LABEL, ())]  # type: ignore[union-attr]
    if 2 * sum(is_irma_code(label) for _, label in labels) > len(labels):
        for line, label in labels:
            if resembles_irma_code(label) and not is_irma_code(label):
                raise InputError(
                    f'{manifest.path}, line {line}: "{label}" is not an IRMA code, unlike most labels; '
                    f"write it as {CODE_FORMAT}"
                )


def _format_optional_cell(cell: object) -> str:
    return "" if is_missing_marker(text := format_cell(cell)) else text


def _build_cell_error(manifest: Manifest, line: int, name: str, cause: Exception) -> InputError:
    return InputError(f'{manifest.path}, line {line}, column "{name}": {cause}')
