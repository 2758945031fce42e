"""Merging extracted frames with what is stored of them, and marking their files complete."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from visword.errors import UnavailableError
from visword.features.description import Description, Entry
from visword.images.decoding import DECODER_VERSION
from visword.indexing.erasure_list import is_erased
from visword.indexing.file_updates import FileUpdate, remove_frames, set_header_values
from visword.indexing.updates import Updater
from visword.metadata.history import inherit_file_values
from visword.metadata.provenance import FileStatus, Provenance, Removal, derive_record_values
from visword.metadata.record import Record
from visword.solr.client import Document
from visword.solr.documents import parse_provenance, parse_record
from visword.solr.index import Index


class ExtractedFrame(NamedTuple):
    """An `entry` from the file of `update`, with its allocated id and the fields of its header."""

    update: FileUpdate
    entry: Entry


class Completion(NamedTuple):
    """The multi-frame file of `update` has been read to its end, at `frame_count`. `flags` join its fingerprint."""

    update: FileUpdate
    frame_count: int
    flags: int = 0


def write_frames(index: Index, frames: Sequence[ExtractedFrame], erased_keys: frozenset[str]) -> None:
    """Write `frames` to `index` with the values that are stored for them, unless `erased_keys` name their file."""
    index.hasher.preload_groups(entry.subject for _, entry in frames if entry.subject)
    ids = {image_id for update, entry in frames for image_id in (update.id, entry.record.id)}
    stored = index.reader.fetch_latest_metadata(list(ids))
    file_ids = {update.id for update, _ in frames} & stored.keys()
    anchor_provenances = {file_id: parse_provenance(stored[file_id]) for file_id in file_ids}
    entries: dict[str, Entry] = {}
    for update, extracted in frames:
        entry = _merge_entry(
            index, update, extracted, stored.get(extracted.record.id), anchor_provenances.get(update.id)
        )
        if update.stored:
            update.is_erased = update.id not in stored
        elif erased_keys and not update.readmit and not update.is_erased:
            update.is_erased = is_erased(entry, erased_keys)
        if not update.is_erased:
            if update.id not in stored and update.id not in entries and entry.record.id != update.id:
                entries[update.id] = create_placeholder(entry)
            entries[entry.record.id] = entry
    if entries:
        index.writer.write_entries(list(entries.values()), stored)


def complete_files(updater: Updater, completions: Sequence[Completion]) -> None:
    """Remove the frames that the files of `completions` no longer have, and store their fingerprints, via `updater`."""
    by_id = {completion.update.id: completion for completion in completions if not completion.update.is_erased}
    for update, _, _ in by_id.values():
        if update.frame_match:
            remove_frames(updater, update.frame_match.stored_ids.difference(update.image_ids))
    edited_anchors: dict[str, Provenance] = {}

    def complete_anchor(entry: Entry) -> None:
        (update, frame_count, flags), provenance = by_id[entry.record.id], entry.provenance
        provenance.file = _complete_status(provenance, update, len(update.image_ids), frame_count, flags)
        if update.anchor_revision_count not in (None, len(provenance.history)):
            edited_anchors[update.id] = provenance

    updater.update_images(by_id, complete_anchor)
    # A user who edited such a file meanwhile could not see the frames that were still being extracted.
    frame_ids = [image_id for file_id in edited_anchors for image_id in by_id[file_id].update.image_ids]
    updater.update_images(
        frame_ids, lambda entry: inherit_file_values(entry.provenance, edited_anchors[entry.provenance.file_id])
    )


def create_placeholder(frame: Entry) -> Entry:
    """Return an anchor without a picture for the file of `frame`, whose first frame is not stored."""
    file_id, digest = frame.provenance.file_id, frame.provenance.digest
    provenance = Provenance(file_id, removals={Removal.FRAME_MISSING}, file=FileStatus(digest=digest, frame_count=1))
    inherit_file_values(provenance, frame.provenance)
    record = Record(file_id, frame.record.path, frame=0, on_disk=frame.record.on_disk)
    return Entry(record, Description(b"", b""), provenance)


def _merge_entry(
    index: Index, update: FileUpdate, extracted: Entry, document: Document | None, anchor: Provenance | None
) -> Entry:
    description = extracted.description if index.settings.thumbnails else replace(extracted.description, thumbnail=None)
    entry = Entry(replace(extracted.record), description, Provenance(update.id, update.digest))
    if document:
        entry.provenance, old_record = parse_provenance(document), parse_record(document)
        is_other_file = old_record.path != entry.record.path or entry.provenance.digest not in ("", update.digest)
        if not update.stored and entry.record.on_disk and is_other_file:
            raise UnavailableError(f"{entry.record.path}: another job indexed other content meanwhile; run this again")
        entry.record.suggested = old_record.suggested
        entry.provenance.removals -= {Removal.FRAME_MISSING, Removal.NO_FEATURES}
    elif anchor:
        inherit_file_values(entry.provenance, anchor)
    provenance = entry.provenance
    if not document and update.anchor_revision_count is None:
        update.anchor_revision_count = len(anchor.history) if anchor else 0
    if entry.record.id == update.id:
        provenance.file = provenance.file or FileStatus(size=update.file.size, digest=update.digest)
        if entry.record.frame is None:
            provenance.file = _complete_status(provenance, update, 1, 0, 0)
    set_header_values(entry, dict(extracted.record.fields), extracted.subject, index.hasher)
    provenance.digest = update.digest
    update.assign(entry, index.hasher)
    derive_record_values(entry.record, provenance)
    return entry


def _complete_status(
    provenance: Provenance, update: FileUpdate, image_count: int, frame_count: int, flags: int
) -> FileStatus:
    assert provenance.file
    return provenance.file._replace(
        fingerprint=update.file.fingerprint and update.file.fingerprint | flags,
        size=update.file.size,
        digest=update.digest,
        image_count=image_count,
        frame_count=frame_count,
        decoder_version=DECODER_VERSION,
    )
