"""Conversion between entries and their stored form. Every stored key is spelled out here."""

import binascii
import functools
import json
import os
from typing import NamedTuple

import orjson

from visword.features.description import Description, Entry
from visword.metadata.boxes import Box
from visword.metadata.provenance import Delta, FileStatus, LayerKey, Origin, Provenance, Removal, Revision, Scope
from visword.metadata.record import Record
from visword.solr.client import Document

SETTINGS_ID = "settings"
METADATA_FIELDS = "id,record,provenance"
PREVIEW_FIELDS = f"{METADATA_FIELDS},icon,thumbnail"
ENTRY_FIELDS = f"{METADATA_FIELDS},features,icon,thumbnail"

# Unlike orjson, this accepts the surrogates of a path, and integers of any size.
_encode_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_STATUS_KEYS = (
    "stamp",
    "size",
    "digest",
    "images",
    "frames",
    "subject",
    "row_stamp",
    "row_keys",
    "manifests",
    "decoder",
)


class Attachment(NamedTuple):
    """A document that is not an image, and is copied from one generation to the next."""

    id: str
    text: str
    arrays: bytes


class StoredFile(NamedTuple):
    """The file `id` at `path`, with the `status`, the `on_disk` flag and the `removals` of its anchor."""

    id: str
    path: str
    status: FileStatus
    on_disk: bool
    removals: tuple[str, ...]


def encode_blob(data: bytes) -> str:
    """Return `data` as the value of a binary field."""
    return binascii.b2a_base64(data, newline=False).decode()


def read_blob(document: Document, field: str) -> bytes:
    """Return the binary `field` of `document`, or b"" if it is absent."""
    return binascii.a2b_base64(document.get(field, ""))


def serialize_record(record: Record) -> str:
    """Return the stored JSON of `record`."""
    return _encode_json(
        {
            "id": record.id,
            "path": record.path,
            "labels": record.labels,
            "group": record.group,
            "fields": record.fields,
            "width": record.width,
            "height": record.height,
            "frame": record.frame,
            "seconds": record.seconds,
            "suggested": record.suggested,
            "on_disk": record.on_disk,
        }
        | ({"tile": record.tile} if record.tile else {})
    )


def parse_record(document: Document) -> Record:
    """Return the record in `document`."""
    stored = json.loads(document["record"])
    return Record(
        id=stored["id"],
        path=stored["path"],
        labels=stored["labels"],
        group=stored["group"],
        fields=stored["fields"],
        width=stored["width"],
        height=stored["height"],
        frame=stored["frame"],
        seconds=stored["seconds"],
        suggested=stored["suggested"],
        on_disk=stored["on_disk"],
        tile=Box(*stored["tile"]) if "tile" in stored else None,
    )


def parse_format_1_stamps(document: Document) -> tuple[int, int, int]:
    """Return the file fingerprint, the row fingerprint and the file's image count in a `document` of format 1."""
    stored = json.loads(document["record"])
    return stored["file_stamp"], stored["row_stamp"], stored["file_images"]


def serialize_provenance(provenance: Provenance) -> str:
    """Return the stored JSON of `provenance`. Layer keys, revisions and deltas are arrays, in attribute order."""
    return _encode_json(
        {
            "file": provenance.file_id,
            "digest": provenance.digest,
            "layers": list(provenance.layers.items()),
            "removals": sorted(provenance.removals),
            "history": provenance.history,
            "status": provenance.file and dict(zip(_STATUS_KEYS, provenance.file, strict=True)),
        }
    )


def parse_provenance(document: Document) -> Provenance:
    """Return the provenance in `document`, which is empty if that field was not read."""
    if "provenance" not in document:
        return Provenance()
    stored = orjson.loads(read_blob(document, "provenance"))
    history = [
        Revision(change_id, action, [Delta(layer and _parse_layer_key(*layer), *rest) for layer, *rest in deltas])
        for change_id, action, deltas in stored["history"]
    ]
    file = None
    if status := stored["status"]:
        *scalars, row_keys, manifests, decoder_version = map(status.get, _STATUS_KEYS)
        file = FileStatus._make([*scalars, tuple(row_keys), tuple(manifests), decoder_version or 0])
    layers = {_parse_layer_key(*key): values for key, values in stored["layers"]}
    return Provenance(stored["file"], stored["digest"], layers, set(map(Removal, stored["removals"])), history, file)


def serialize_metadata(entry: Entry) -> Document:
    """Return the `METADATA_FIELDS` of `entry`."""
    return {
        "id": entry.record.id,
        "record": serialize_record(entry.record),
        "provenance": encode_blob(serialize_provenance(entry.provenance).encode()),
    }


def serialize_description(description: Description) -> Document:
    """Return the stored fields of `description`."""
    return {
        "features": encode_blob(description.serialized_features),
        "icon": encode_blob(description.icon),
        "thumbnail": encode_blob(description.thumbnail or b""),
    }


def parse_description(document: Document) -> Description:
    """Return the description in `document`. An absent binary field is empty."""
    thumbnail = read_blob(document, "thumbnail") or None
    return Description(read_blob(document, "features"), read_blob(document, "icon"), thumbnail)


def parse_entry(document: Document) -> Entry:
    """Return the entry in `document`."""
    return Entry(parse_record(document), parse_description(document), parse_provenance(document))


def serialize_attachment(attachment: Attachment) -> Document:
    """Return the stored fields of `attachment`."""
    return {"id": attachment.id, "record": attachment.text, "arrays": encode_blob(attachment.arrays)}


def parse_attachment(document: Document) -> Attachment:
    """Return the attachment in `document`."""
    return Attachment(document["id"], document["record"], read_blob(document, "arrays"))


def serialize_stored_file(record: Record, status: FileStatus, removals: set[Removal]) -> str:
    """Return the `stamps` field of an anchor, which a job parses faster than its `record`, `status` and `removals`."""
    fingerprint, *scalars, row_keys, manifests, decoder_version = status
    lists = map(",".join, (row_keys, manifests, sorted(removals)))
    cells = [f"{fingerprint},{decoder_version}", *map(str, scalars), *lists, str(int(record.on_disk)), record.path]
    return encode_blob(os.fsencode("\t".join(cells)))


def parse_stored_file(document: Document) -> StoredFile:
    """Return the file whose anchor is `document`."""
    text = os.fsdecode(read_blob(document, "stamps"))
    versions, size, digest, images, frames, subject, row, keys, manifests, removals, on_disk, path = text.split(
        "\t", 11
    )
    fingerprint, _, decoder_version = versions.partition(",")
    status = FileStatus(
        *(int(fingerprint), int(size), digest, int(images), int(frames), subject, row),
        *(_parse_list(keys), _parse_list(manifests), int(decoder_version or 0)),
    )
    return StoredFile(document["id"], path, status, on_disk == "1", _parse_list(removals))


@functools.lru_cache
def _parse_layer_key(origin: str, scope: str, source: str) -> LayerKey:
    return LayerKey(Origin(origin), Scope(scope), source)


def _parse_list(text: str) -> tuple[str, ...]:
    return tuple(text.split(",")) if text else ()
