"""Applying a manifest's cells to an image, without overwriting manual values."""

import hashlib
import os
from collections.abc import Mapping

from visword.metadata.format_1 import explain_by_row
from visword.metadata.history import Change, track_change
from visword.metadata.provenance import (
    LABEL,
    MANUAL_ORIGINS,
    LayerKey,
    Origin,
    Provenance,
    Scope,
    Value,
    Values,
    is_set,
)

_DIGEST_BYTES = 4


def compute_manifest_source(path: str | os.PathLike[str]) -> str:
    """Return the `LayerKey.source` of the manifest at `path`: digests of its directory, and of its name's stem."""
    directory, name = os.path.split(os.path.realpath(path))
    parts = (directory, os.path.splitext(name)[0].lower())
    return ".".join(hashlib.blake2b(os.fsencode(part), digest_size=_DIGEST_BYTES).hexdigest() for part in parts)


def apply_manifest(provenance: Provenance, source: str, cells: Mapping[Scope, Values], change: Change) -> None:
    """Replace what the manifest `source` gave `provenance` with its `cells` by scope.

    A cell that has changed to another value also replaces the manual value of its scope, under `change`.
    """
    if row := cells.get(Scope.FILE):
        explain_by_row(provenance, row)
    with track_change(provenance, change):
        for scope in Scope:
            _apply_cells(provenance, LayerKey(Origin.MANIFEST, scope, source), cells.get(scope, {}))


def _apply_cells(provenance: Provenance, layer: LayerKey, cells: Values) -> None:
    previous: Values = {}
    for other in [other for other in provenance.layers if other[:2] == layer[:2]]:
        values = provenance.layers[other]
        is_replaced = other == layer or (_is_same_name(other.source, layer.source) and values.keys() & cells.keys())
        for name in list(values if is_replaced else values.keys() & cells.keys()):
            previous[name] = values[name]
            provenance.set_value(other, name, None)
    provenance.set_layer(layer, cells)
    for name in previous | cells if previous or LayerKey(Origin.WITHDRAWN, layer.scope) in provenance.layers else ():
        _update_manual_value(provenance, layer.scope, name, previous.get(name), cells.get(name))


def _is_same_name(stored_source: str, source: str) -> bool:
    """Return whether a manifest may be the stored one after a move. Format 1 stored no source."""
    return not stored_source or stored_source.partition(".")[2] == source.partition(".")[2]


def _update_manual_value(
    provenance: Provenance, scope: Scope, name: str, previous: Value | None, cell: Value | None
) -> None:
    withdrawn_layer = LayerKey(Origin.WITHDRAWN, scope)
    baseline = provenance.get_value(withdrawn_layer, name)
    if baseline is None and previous is not None:
        baseline = _compute_cell_digest(previous)
    manual_layers = [LayerKey(origin, scope) for origin in MANUAL_ORIGINS]
    if cell is not None and is_set(cell):
        provenance.set_value(withdrawn_layer, name, None)
        for layer in manual_layers if baseline not in (None, _compute_cell_digest(cell)) else ():
            provenance.set_value(layer, name, None)
    elif baseline and (name == LABEL or any(provenance.get_value(layer, name) is not None for layer in manual_layers)):
        provenance.set_value(withdrawn_layer, name, baseline)  # if it is filled in as before, it has not changed


def _compute_cell_digest(cell: Value) -> str:
    text = ascii(sorted(cell) if isinstance(cell, list) else cell)
    return hashlib.blake2b(text.encode(), digest_size=_DIGEST_BYTES).hexdigest() if is_set(cell) else ""
