"""Recognizing the rows of a manifest that the collection itself exported, and their edited cells."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from visword.metadata.export_rows import (
    FIELD_PREFIX,
    READ_ONLY_COLUMNS,
    TOKEN_COLUMN,
    RowToken,
    parse_token,
)
from visword.metadata.identifiers import is_image_id
from visword.metadata.normalization import unescape_formula
from visword.metadata.provenance import Value, Values
from visword_ingest.manifest.tables import Table

# Returns the values of some cells of a named column, given their line numbers.
CellConverter = Callable[[str, Sequence[object], Sequence[int]], list[Value]]

_KEY_COLUMNS = ("path", "frame")


class ExportTarget(NamedTuple):
    """A collection's `tag`, and a function that returns those of some ids that it has stored."""

    tag: str
    find_stored_ids: Callable[[Sequence[str]], set[str]]


class ExportedRow(NamedTuple):
    """The row on `line` for the image `id` at `path`. `source` identifies the export, and `cells` may be edited."""

    line: int
    id: str
    path: str
    source: str
    cells: Values


def is_export(table: Table) -> bool:
    """Return whether `table` has the columns of an export."""
    columns = table.columns
    has_ids = any(is_image_id(str(cell)) for cell in columns.get("id", ()))
    return TOKEN_COLUMN in columns or (has_ids and all(name in columns for name in _KEY_COLUMNS))


def split_exported_rows(
    table: Table, target: ExportTarget, editable: Sequence[str], convert_cells: CellConverter, manifest_source: str
) -> list[ExportedRow]:
    """Remove the rows that `target` exported from `table`, and return them with their `editable` cells.

    `convert_cells` gives the values. A row without a token counts as edited wherever it differs from the collection,
    and takes `manifest_source` as its source.
    """
    columns, row_count = table.columns, len(table.line_numbers)
    token_texts = list(map(str, columns.get(TOKEN_COLUMN, [""] * row_count)))
    ids, paths = (list(map(str, columns.get(name, [""] * row_count))) for name in ("id", "path"))
    stored_ids = set() if TOKEN_COLUMN in columns else target.find_stored_ids(list(filter(is_image_id, ids)))
    tokens: dict[int, RowToken | None] = {}
    for index, token in enumerate(map(parse_token, token_texts)):
        if token and token.collection_tag == target.tag:
            # A row that was copied for another file or frame is an ordinary row.
            if not any(token.is_edited(name, columns[name][index]) for name in _KEY_COLUMNS if name in columns):
                tokens[index] = token
        elif ids[index] in stored_ids:
            tokens[index] = None
    rows = {
        index: ExportedRow(
            table.line_numbers[index],
            token.image_id if token else ids[index],
            paths[index],
            token_texts[index] or manifest_source,
            {},
        )
        for index, token in tokens.items()
    }
    for name in [name for name in editable if name not in (*_KEY_COLUMNS, *READ_ONLY_COLUMNS)]:
        cells = columns[name] = [unescape_formula(cell) if isinstance(cell, str) else cell for cell in columns[name]]
        indices = [index for index, token in tokens.items() if not token or token.is_edited(name, cells[index])]
        values = convert_cells(name, [cells[index] for index in indices], [rows[index].line for index in indices])
        for index, value in zip(indices, values, strict=True):
            if not (token := tokens[index]) or token.is_edited(name, value):  # or only its notation has changed
                rows[index].cells[name.removeprefix(FIELD_PREFIX)] = value
    remaining = [index for index in range(row_count) if index not in tokens]
    table.columns = {name: [cells[index] for index in remaining] for name, cells in columns.items()}
    table.line_numbers = [table.line_numbers[index] for index in remaining]
    return list(rows.values())
