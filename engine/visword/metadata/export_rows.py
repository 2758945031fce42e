"""The columns of an export, and the token by which ingestion tells a row's edited cells from the rest."""

import datetime
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import xxhash

from visword.metadata.edits import set_manual_value
from visword.metadata.normalization import is_missing_marker, parse_iso_datetime, unescape_formula
from visword.metadata.provenance import LABEL, LayerKey, Origin, Provenance, Scope, Values, get_empty_value

TOKEN_COLUMN = "visword_row"
READ_ONLY_COLUMNS = ("id", "seconds", "suggested", TOKEN_COLUMN)
LEADING_COLUMNS = ("id", "path", "frame", "label", "group", "case", "seconds")
FIELD_PREFIX = "field_"  # of a field whose name a manifest would read as another column
_RESERVED_PATTERN = re.compile(rf"id|seconds|{TOKEN_COLUMN}|labels|groups|(\w+_)?frames?(_\w+)?|{FIELD_PREFIX}.*")
_DIGEST_DIGITS = 6
_TOKEN_PATTERN = re.compile(r"v([0-9a-f]{8})-([0-9a-f]{16})-((?:[0-9a-f]{12})*)")
_SIGNIFICANT_DIGITS = 9  # of a fraction, which a spreadsheet rounds when it saves CSV
_ABBREVIATED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d{2,3}")  # how it saves a long number, or an id that looks like one


class RowToken(NamedTuple):
    """The `collection_tag` and `image_id` of an exported row, and digests of its filled `cells` and their names."""

    collection_tag: str
    image_id: str
    cells: dict[str, str]

    def is_edited(self, name: str, cell: object) -> bool:
        """Return whether `cell` of the column `name` differs from what was exported by more than its notation."""
        if isinstance(cell, str) and _ABBREVIATED_NUMBER.fullmatch(cell):
            return False
        text = normalize_cell(name, cell)
        return self.cells.get(_compute_digest(name)) != (_compute_digest(text) if text else None)


def get_column_name(field_name: str) -> str:
    """Return the column in which the field `field_name` is exported."""
    return FIELD_PREFIX + field_name if _RESERVED_PATTERN.fullmatch(field_name) else field_name


def format_token(collection_tag: str, image_id: str, cells: Mapping[str, object]) -> str:
    """Return the token of the row of `image_id` in the collection `collection_tag`, with the editable `cells`."""
    texts = ((name, normalize_cell(name, cell)) for name, cell in cells.items())
    digests = "".join(_compute_digest(name) + _compute_digest(text) for name, text in texts if text)
    return f"v{collection_tag}-{image_id}-{digests}"


def parse_token(text: str) -> RowToken | None:
    """Return the token in `text`, or None if it is not one."""
    if not (match := _TOKEN_PATTERN.fullmatch(text)):
        return None
    digests = re.findall(f"(.{{{_DIGEST_DIGITS}}})(.{{{_DIGEST_DIGITS}}})", match[3])
    return RowToken(match[1], match[2], dict(digests))


def normalize_cell(name: str, cell: object) -> str:
    """Return the form of `cell`, in the column `name`, that a spreadsheet preserves."""
    if isinstance(cell, list):
        cell = ";".join(cell)
    text = unescape_formula("" if cell is None else cell.isoformat() if isinstance(cell, datetime.date) else str(cell))
    if is_missing_marker(text := text.strip()):
        return ""
    if name == LABEL and ";" in text:
        return ";".join(sorted(filter(None, map(str.strip, text.split(";")))))
    if timestamp := parse_iso_datetime(text):
        return timestamp.isoformat(timespec="minutes")
    if re.fullmatch(r"[+-]?\d{1,15}(\.\d+)?([eE][+-]?\d\d?)?", text) and math.isfinite(number := float(text)):
        return str(int(number)) if number.is_integer() else f"{number:.{_SIGNIFICANT_DIGITS}g}"
    return text.lower() if text.lower() in ("true", "false") else text


def apply_edited_cells(provenance: Provenance, scope: Scope, source: str, cells: Values) -> None:
    """Assign the edited `cells` of the exported row `source` as manual values of `provenance`, at `scope`.

    A cell counts once, so ingesting the same file again does not revert later changes.
    """
    source = _compute_digest(source)
    applied_layer, original_layer = (LayerKey(Origin.EXPORT, Scope.FRAME, source + suffix) for suffix in ("", " was"))
    applied, originals = (dict(provenance.layers.get(layer, {})) for layer in (applied_layer, original_layer))
    current = provenance.resolve_values()
    for name, value in (originals | cells).items():  # a cell that is no longer edited returns to its original
        if applied.get(name) != value and normalize_cell(name, current.get(name)) != normalize_cell(name, value):
            originals.setdefault(name, current.get(name, get_empty_value(name)))
            set_manual_value(provenance, scope, name, value)
    provenance.set_layer(applied_layer, cells)
    provenance.set_layer(original_layer, {name: value for name, value in originals.items() if name in cells})


def _compute_digest(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode(errors="backslashreplace"))[:_DIGEST_DIGITS]
