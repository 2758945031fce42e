"""The rows of a manifest that apply to one file, and the cells that they give each of its frames."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from visword.errors import InputError
from visword.features.description import Entry
from visword.metadata.format_1 import discard_frame_row
from visword.metadata.groups import GroupHasher, remove_issuer
from visword.metadata.history import Change
from visword.metadata.manifest_layers import apply_manifest
from visword.metadata.normalization import normalize_labels
from visword.metadata.provenance import (
    GROUP,
    HEADER_LAYER,
    LABEL,
    FileStatus,
    Origin,
    Provenance,
    Removal,
    Scope,
    Values,
    is_set,
)
from visword.numerics.arrays import IntArray
from visword_ingest.manifest.matching import split_path
from visword_ingest.manifest.parsing import Manifest, Row

ScopedRow = tuple[Scope, Row]  # the scope is that of the row's path or patient, whether or not it names frames

_KEY_PREFIXES = {Scope.FILE: "f", Scope.DIRECTORY: "d"}


def compute_row_key(scope: Scope, row: Row) -> str:
    """Return the stored key of `row`, which names a file or a directory as `scope` says."""
    return _KEY_PREFIXES[scope] + xxhash.xxh3_64_hexdigest(ascii(split_path(row.path)).encode())


def merge_rows(manifest: Manifest, rows: list[Row]) -> list[Row]:
    """Merge those of one target's `rows` in `manifest` that name the same frames. Only their labels may differ."""
    if len(rows) == 1:
        return rows
    merged: dict[range | None, Row] = {}
    for row in rows:
        first = merged.setdefault(row.frames, row)
        names = (name for name, value in row.values.items() if name != LABEL and is_set(value))
        has_conflict = any(is_set(first.values[name]) and first.values[name] != row.values[name] for name in names)
        if has_conflict or (first.patient and row.patient and first.patient != row.patient):
            target = f'"{row.path}"' if row.path else "one patient"
            raise InputError(
                f"{manifest.path}: lines {first.line} and {row.line} give {target} different values; keep one"
            )
        values = _overlay_values([first.values, row.values], unite_labels=True)
        merged[row.frames] = first._replace(values=values, patient=first.patient or row.patient)
    return list(merged.values())


@dataclass
class FileRows:
    """The `rows` of the manifest `source` for one file, from the widest scope to the narrowest."""

    source: str
    rows: Sequence[ScopedRow]

    def compute_fingerprint(self, hasher: GroupHasher) -> str:
        """Return a digest of the rows that does not depend on the order of columns. `hasher` hides patients' IDs."""
        contents = [
            (scope.value, row.frames, sorted(row.values.items()), row.patient and hasher.compute_group(row.patient))
            + (() if scope == Scope.PATIENT else (row.path,))
            for scope, row in self.rows
        ]
        return xxhash.xxh3_64_hexdigest(ascii((self.source, contents)).encode()) if contents else ""

    def differs_from(self, status: FileStatus, hasher: GroupHasher) -> bool:
        """Return whether these are not the rows that were applied to the file with `status`, under `hasher`."""
        if not self.rows:
            return self.source in status.manifests
        return self.compute_fingerprint(hasher) != status.row_fingerprint

    def apply(self, entry: Entry, hasher: GroupHasher, change: Change) -> None:
        """Give `entry` the cells for its frame under `change`, with patients' IDs as groups under `hasher`."""
        provenance = entry.provenance
        if entry.record.frame is not None and self._has_frame_rows:
            discard_frame_row(provenance)
        is_missing = Removal.FILE_MISSING in provenance.removals
        cells = self._select_stored_cells(provenance) if is_missing else self._collect_cells(entry, hasher)
        apply_manifest(provenance, self.source, cells, change)
        if status := provenance.file:
            provenance.file = status._replace(
                row_fingerprint=self.compute_fingerprint(hasher),
                row_keys=tuple({compute_row_key(*scoped): 0 for scoped in self.rows if scoped[0] != Scope.PATIENT}),
                manifests=tuple(sorted({*status.manifests, self.source} - (set() if self.rows else {self.source}))),
            )

    def list_rows_beyond(self, frame_count: int) -> list[Row]:
        """Return the rows for this file alone whose frames all lie past its `frame_count` frames."""
        rows = (row for scope, row in self.rows if scope == Scope.FILE)
        return [row for row in rows if row.frames and row.frames.start >= frame_count > 0]

    def _select_stored_cells(self, provenance: Provenance) -> dict[Scope, Values]:
        """Return the stored cells whose columns remain. The row of a file that has gone may now describe another."""
        columns = {GROUP, *self.rows[0][1].values} if self.rows else set()
        return {
            layer.scope: {name: value for name, value in values.items() if name in columns}
            for layer, values in provenance.layers.items()
            if (layer.origin, layer.source) == (Origin.MANIFEST, self.source)
        }

    def _collect_cells(self, entry: Entry, hasher: GroupHasher) -> dict[Scope, Values]:
        frame = entry.record.frame
        header_group = str(entry.provenance.get_value(HEADER_LAYER, GROUP))
        by_scope: dict[Scope, list[Values]] = defaultdict(list)
        for scope, row in self.rows if frame is None else self._find_rows(frame):
            values = row.values
            if row.patient and scope != Scope.PATIENT:
                group = hasher.compute_group(row.patient)
                group = header_group if remove_issuer(header_group) == group else group
                if is_set(values.get(GROUP)):  # the ID still finds the image, for `erase`
                    by_scope[Scope.PATIENT].insert(0, {GROUP: group})
                else:
                    values = values | {GROUP: group}
            if not row.frames:
                by_scope[scope].append(values)
            elif frame is not None:
                by_scope[Scope.FRAME].append(values)
            elif len(row.frames) == 1 and scope == Scope.FILE:  # a still that was cut from a video
                by_scope[scope].append(values | {"frame": row.frames.start})
            elif 0 in row.frames:
                by_scope[scope].append(values)
        return {scope: _overlay_values(layers, unite_labels=scope == Scope.FRAME) for scope, layers in by_scope.items()}

    def _find_rows(self, frame: int) -> list[ScopedRow]:
        by_frame, range_rows, bounds = self._frame_index
        overlapping = np.flatnonzero((bounds[:, 0] <= frame) & (frame < bounds[:, 1])) if range_rows else ()
        return [*by_frame.get(None, ()), *(range_rows[index] for index in overlapping), *by_frame.get(frame, ())]

    @functools.cached_property
    def _has_frame_rows(self) -> bool:
        return any(row.frames for _, row in self.rows)

    @functools.cached_property
    def _frame_index(self) -> tuple[dict[int | None, list[ScopedRow]], list[ScopedRow], IntArray]:
        """The rows by their only frame, or None; and the other rows, widest first, with their bounds (n, 2)."""
        by_frame: dict[int | None, list[ScopedRow]] = defaultdict(list)
        ranges = []
        for scope, row in self.rows:
            if row.frames and len(row.frames) > 1:
                ranges.append((row.frames, (scope, row)))
            else:
                by_frame[row.frames.start if row.frames else None].append((scope, row))
        ranges.sort(key=lambda item: -len(item[0]))
        bounds = np.array([(frames.start, frames.stop) for frames, _ in ranges], np.int64)
        return by_frame, [scoped for _, scoped in ranges], bounds


def _overlay_values(layers: Iterable[Values], *, unite_labels: bool) -> Values:
    """Return the last filled cell of each name in `layers`. With `unite_labels`, all their labels count."""
    values: Values = {}
    for layer in layers:
        for name, value in layer.items():
            if name == LABEL and unite_labels and name in values:
                values[name] = normalize_labels([*values[name], *value])  # type: ignore[misc]
            elif is_set(value) or name not in values:
                values[name] = value
    return values
