"""Where each value of an image came from, which file it belongs to, and why it may be out of the results."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from visword.errors import InputError
from visword.metadata.normalization import FieldValue
from visword.metadata.record import Record

Value = FieldValue | list[str]
Values = dict[str, Value]  # by `LABEL`, `GROUP` or a field's name

LABEL, GROUP = "label", "group"
MAX_FIELDS_PER_IMAGE = 500


class Origin(StrEnum):
    """The source of a layer. The values are stored."""

    MANUAL = "manual"
    UNKNOWN = "unknown"  # from format 1; counts as manual unless a manifest explains it
    MANIFEST = "manifest"
    HEADER = "header"
    DIRECTORY = "directory"
    # These two give an image no value. They are baselines by which a changed cell is detected.
    WITHDRAWN = "withdrawn"  # digests of cells that a manifest has blanked or removed
    EXPORT = "export"  # the edited cells of an export that have been applied


class Scope(StrEnum):
    """What a value was assigned to. The values are stored."""

    FRAME = "frame"
    FILE = "file"  # also a still image
    DIRECTORY = "directory"
    PATIENT = "patient"


class Removal(StrEnum):
    """A reason why an image is out of the results. The values are stored."""

    FRAME_DELETED = "frame deleted"
    FILE_DELETED = "file deleted"
    FRAME_MISSING = "frame missing"
    FILE_MISSING = "file missing"
    NO_FEATURES = "no features"  # it was out of the results while the collection's extractors changed


class LayerKey(NamedTuple):
    """The identity of a layer. `source` distinguishes manifests, and exports."""

    origin: Origin
    scope: Scope = Scope.FILE
    source: str = ""


HEADER_LAYER, DIRECTORY_LAYER = LayerKey(Origin.HEADER), LayerKey(Origin.DIRECTORY)
MANUAL_ORIGINS = (Origin.MANUAL, Origin.UNKNOWN)
DELETIONS = frozenset({Removal.FRAME_DELETED, Removal.FILE_DELETED})

_PRIORITIES = {
    key: priority
    for priority, key in enumerate(
        [  # lowest first
            (Origin.DIRECTORY, Scope.FILE),
            (Origin.HEADER, Scope.FILE),
            (Origin.MANIFEST, Scope.PATIENT),
            (Origin.MANIFEST, Scope.DIRECTORY),
            (Origin.MANIFEST, Scope.FILE),
            (Origin.MANUAL, Scope.DIRECTORY),
            (Origin.UNKNOWN, Scope.FILE),
            (Origin.MANUAL, Scope.FILE),
            (Origin.MANIFEST, Scope.FRAME),
            (Origin.UNKNOWN, Scope.FRAME),
            (Origin.MANUAL, Scope.FRAME),
        ]
    )
}


class FileStatus(NamedTuple):
    """What ingestion knows of a file. The file's anchor holds it: the image whose id is the file's.

    Attributes:
        fingerprint: Digest of the file's size and mtime. It is 0 until all its frames are written.
        size: Length in bytes.
        digest: Digest of the content, or "" for a file from format 1 that has not been read since.
        image_count: Number of frames that were extracted.
        frame_count: One more than the last frame's index.
        subject: The group that the header gives, or "".
        row_fingerprint: Digest of the manifest rows that were applied last.
        row_keys: Digests of the paths in those rows, by which the rows follow a moved file.
        manifests: The `LayerKey.source` of each manifest that has given it values.
        decoder_version: The `DECODER_VERSION` under which its stored images are known to be right.
    """

    fingerprint: int = 0
    size: int = 0
    digest: str = ""
    image_count: int = 0
    frame_count: int = 0
    subject: str = ""
    row_fingerprint: str = ""
    row_keys: tuple[str, ...] = ()
    manifests: tuple[str, ...] = ()
    decoder_version: int = 0


class Delta(NamedTuple):
    """A manual value `name` in `layer` before and after a change; None is absent. Without `layer`, a `Removal`."""

    layer: LayerKey | None
    name: str
    before: Value | None
    after: Value | None


class Revision(NamedTuple):
    """The `deltas` that the change `change_id`, made by the command `action`, caused in one image."""

    change_id: str
    action: str
    deltas: list[Delta]


@dataclass
class Provenance:
    """The stored state of an image from which its record's labels, group and fields are derived.

    Attributes:
        file_id: The id of its file, which a move does not change.
        digest: Digest of the file content from which it was extracted.
        layers: Its values. An empty manual value hides lower layers, and a manifest's blank cell does not.
        removals: Empty if it is in the results.
        history: Its revisions, oldest first.
        file: The status of its file, if it is the anchor.
    """

    file_id: str = ""
    digest: str = ""
    layers: dict[LayerKey, Values] = field(default_factory=dict)
    removals: set[Removal] = field(default_factory=set)
    history: list[Revision] = field(default_factory=list)
    file: FileStatus | None = None

    def get_value(self, layer: LayerKey, name: str) -> Value | None:
        """Return the value `name` in `layer`, or None."""
        return self.layers.get(layer, {}).get(name)

    def set_value(self, layer: LayerKey, name: str, value: Value | None) -> None:
        """Set `name` in `layer` to `value`. None deletes it."""
        if value is not None:
            self.layers.setdefault(layer, {})[name] = value
        elif name in (values := self.layers.get(layer, {})):
            del values[name]
            if not values:
                del self.layers[layer]

    def set_layer(self, layer: LayerKey, values: Values) -> None:
        """Replace `layer` with `values`."""
        if values:
            self.layers[layer] = dict(values)
        else:
            self.layers.pop(layer, None)

    def resolve_values(self, *, include_frame_scope: bool = True) -> Values:
        """Return the non-empty value of highest priority for each name, without `include_frame_scope` the file's."""
        values: Values = {}
        visible = [layer for layer in self.layers if layer[:2] in _PRIORITIES]
        for layer in sorted(visible, key=lambda layer: _PRIORITIES[layer.origin, layer.scope]):
            if include_frame_scope or layer.scope != Scope.FRAME:
                is_manual = layer.origin in MANUAL_ORIGINS
                values |= {name: value for name, value in self.layers[layer].items() if is_manual or is_set(value)}
        return {name: value for name, value in values.items() if is_set(value)}

    def widen_frame_values(self) -> None:
        """Make the manual values of this frame those of its whole file."""
        for origin in MANUAL_ORIGINS:
            for name, value in self.layers.pop(LayerKey(origin, Scope.FRAME), {}).items():
                self.set_value(LayerKey(origin), name, value)

    def count_manual_values(self) -> int:
        """Return the number of manual values."""
        return sum(len(values) for layer, values in self.layers.items() if layer.origin in MANUAL_ORIGINS)


def is_set(value: Value | None) -> bool:
    """Return whether `value` is neither absent nor empty. The number 0 is a value."""
    return bool(value) or value == 0


def get_empty_value(name: str) -> Value:
    """Return the manual value of `name` that hides the lower layers."""
    return [] if name == LABEL else ""


def get_record_values(record: Record) -> Values:
    """Return the labels, group and fields of `record` that are set."""
    values: Values = {LABEL: record.labels, GROUP: record.group or "", **record.fields}
    return {name: value for name, value in values.items() if is_set(value)}


def derive_record_values(record: Record, provenance: Provenance) -> None:
    """Set the labels, group and fields of `record` from `provenance`. A record with labels keeps no suggestions."""
    values = provenance.resolve_values()
    labels, group = values.pop(LABEL, []), values.pop(GROUP, None)
    if len(values) > MAX_FIELDS_PER_IMAGE:
        raise InputError(f"{len(values)} fields on one image exceed the limit of {MAX_FIELDS_PER_IMAGE}")
    record.labels, record.group, record.fields = labels, group, values  # type: ignore[assignment]
    if labels:
        record.suggested = {}
