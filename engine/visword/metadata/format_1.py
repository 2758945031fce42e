"""Origins for the values of format 1, which stored none."""

import hashlib
import itertools
import os
from collections.abc import Iterable

from visword.metadata.identifying_fields import is_identifying_field
from visword.metadata.normalization import parse_iso_datetime
from visword.metadata.provenance import (
    DIRECTORY_LAYER,
    GROUP,
    HEADER_LAYER,
    LABEL,
    LayerKey,
    Origin,
    Provenance,
    Scope,
    Value,
    Values,
    get_empty_value,
    get_record_values,
    is_set,
)
from visword.metadata.record import Record

HEADER_FIELDS = ("modality", "body_part", "view")
_FINGERPRINT_BYTES = 6
_ROW_FINGERPRINT = "row fingerprint"  # not a valid field name
_PENDING_LAYER = LayerKey(Origin.WITHDRAWN, Scope.PATIENT, "format 1")


def matches_row_fingerprint(values: Values, fingerprint: int) -> bool:
    """Return whether format 1 gave `fingerprint` to a manifest row with `values`, whose fields are in column order."""
    fields = {name: value for name, value in values.items() if name not in (LABEL, GROUP)}
    # It hashed the cells before normalization: CSV gave floats, xlsx also integers, and both gave datetimes.
    for number_type in (float, None):
        cells = {
            name: (parse_iso_datetime(value) or value) if isinstance(value, str) or not number_type else float(value)  # type: ignore[arg-type]
            for name, value in fields.items()
        }
        text = ascii((values.get(LABEL), values.get(GROUP), cells))
        if int.from_bytes(hashlib.blake2b(text.encode(), digest_size=_FINGERPRINT_BYTES).digest()) + 1 == fingerprint:
            return True
    return False


def find_row_values(record: Record, fingerprint: int, column_lists: Iterable[Iterable[str]]) -> Values:
    """Return the values of `record` that its row's `fingerprint` proves to be a manifest's, or else {}.

    `column_lists` are guesses of the manifest's field columns, which include those that are blank in this row.
    """
    own_columns = list(record.fields)
    guesses = [own_columns, [name for name in own_columns if name not in HEADER_FIELDS], *column_lists]
    labels: list[Values] = [{LABEL: record.labels}, {}, {LABEL: []}]
    groups: list[Values] = [{GROUP: record.group or ""}, {}, {GROUP: ""}]
    for columns, label, group in itertools.product(guesses if fingerprint else (), labels, groups):
        values = label | group | {name: record.fields.get(name, "") for name in columns}
        if matches_row_fingerprint(values, fingerprint):
            return values
    return {}


def assign_origins(
    provenance: Provenance, record: Record, row_fingerprint: int, row: Values, file_values: Values, header_group: str
) -> None:
    """Fill the layers of `provenance` so that they resolve to the values of `record`.

    Args:
        provenance: A provenance without layers.
        record: A record of format 1.
        row_fingerprint: The fingerprint of its manifest row, or 0 if it had none.
        row: The result of `find_row_values` for its file.
        file_values: The values that most frames of its file have.
        header_group: The group that came from its header or its file, or "".
    """
    provenance.set_layer(LayerKey(Origin.MANIFEST), row)
    provenance.set_value(HEADER_LAYER, GROUP, header_group or None)
    if not row_fingerprint or (row and LABEL not in row):
        labels = file_values.get(LABEL)
        directory = os.path.dirname(record.path).replace(os.sep, "/")
        if record.on_disk and isinstance(labels, list) and len(labels) == 1 and directory.endswith(f"/{labels[0]}"):
            provenance.set_layer(DIRECTORY_LAYER, {LABEL: labels})
    if row_fingerprint and not row:
        provenance.set_value(_PENDING_LAYER, _ROW_FINGERPRINT, row_fingerprint)
    for scope, values in ((Scope.FILE, file_values), (Scope.FRAME, get_record_values(record))):
        resolved = provenance.resolve_values()
        for name in values | resolved:
            if values.get(name) != resolved.get(name):
                provenance.set_value(LayerKey(Origin.UNKNOWN, scope), name, values.get(name, get_empty_value(name)))


def explain_values(provenance: Provenance, values: Values) -> None:
    """Delete the values of unknown origin in `provenance` that equal `values`, which a manifest or header gives."""
    for name, value in values.items():
        for layer in (LayerKey(Origin.UNKNOWN, Scope.FILE), LayerKey(Origin.UNKNOWN, Scope.FRAME)):
            if (unknown := provenance.get_value(layer, name)) is not None:
                if not (is_set(value) and _is_same_value(unknown, value)):
                    break  # an equal value of the frame overrides this one of the file, so it is manual too
                provenance.set_value(layer, name, None)


def explain_by_row(provenance: Provenance, row: Values) -> None:
    """Separate the manual values in `provenance` from those that format 1 took from the manifest's `row`."""
    fingerprint = provenance.get_value(_PENDING_LAYER, _ROW_FINGERPRINT)
    provenance.set_layer(_PENDING_LAYER, {})  # it would let a patient's ID in that row be guessed quickly
    is_unchanged = isinstance(fingerprint, int) and matches_row_fingerprint(row, fingerprint)
    if is_unchanged:
        layer = LayerKey(Origin.UNKNOWN)
        for name, value in row.items():  # the row is unchanged, so a user removed what the image lacks
            if is_set(value) and name not in provenance.resolve_values(include_frame_scope=False):
                provenance.set_value(layer, name, get_empty_value(name))
    # An identifying field that an unchanged row lacks is manual. Beside a changed row, it may be a removed column.
    for layer in list(provenance.layers):
        if layer == LayerKey(Origin.MANIFEST) or (layer.origin == Origin.UNKNOWN and fingerprint and not is_unchanged):
            for name in list(filter(is_identifying_field, provenance.layers[layer])):
                provenance.set_value(layer, name, None)
    explain_values(provenance, row)


def discard_frame_row(provenance: Provenance) -> None:
    """Delete from `provenance` a manifest's row for one frame, which format 1 gave to all frames of the file."""
    if provenance.get_value(layer := LayerKey(Origin.MANIFEST), "frame") is not None:
        provenance.set_layer(layer, {})


def _is_same_value(a: Value, b: Value) -> bool:
    return sorted(a) == sorted(b) if isinstance(a, list) and isinstance(b, list) else a == b
