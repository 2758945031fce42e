"""What a job does to one file's images, and the part of it that needs no extraction."""

import itertools
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field

from visword.features.description import Entry
from visword.images.content import SKIP_SIMILAR_FLAG, SourceFile
from visword.images.decoding import DECODER_VERSION
from visword.indexing.frame_matching import FrameMatch
from visword.indexing.updates import Mutation, Updater
from visword.metadata.format_1 import explain_values
from visword.metadata.groups import GroupHasher, Subject
from visword.metadata.history import track_change
from visword.metadata.identifiers import compute_image_id
from visword.metadata.provenance import (
    DELETIONS,
    GROUP,
    HEADER_LAYER,
    LayerKey,
    Origin,
    Removal,
    Values,
)
from visword.solr.documents import StoredFile

# Gives an entry the values of a job, such as its manifest rows. The hasher is that of the collection.
Assigner = Callable[[Entry, GroupHasher], None]


@dataclass(slots=True)
class FileUpdate:
    """The source `file`, and the images that it has or gets in the collection.

    Attributes:
        id: The file's id.
        stored: The stored file that it is, or None if it is new.
        digest: Its content digest, or "" until it is read.
        assign: Applied to each of its images.
        needs_extraction: Whether its features are extracted.
        frame_match: For a stored file that is extracted, how its frames correspond.
        readmit: Whether it is indexed even if it was deleted or erased.
        is_verified: Whether the present decoder has been found to give its stored images.
        image_ids: The images that extraction has produced so far.
        is_erased: Whether the writer has refused it.
        anchor_revision_count: The length of the anchor's history when the first new frame inherited from it.
    """

    file: SourceFile
    id: str
    stored: StoredFile | None
    digest: str
    assign: Assigner
    needs_extraction: bool = True
    frame_match: FrameMatch | None = None
    readmit: bool = False
    is_verified: bool = False
    image_ids: list[str] = field(default_factory=list)
    is_erased: bool = False
    anchor_revision_count: int | None = None

    def allocate_image_id(self, frame: int | None) -> str:
        """Return the id of the stored image that `frame` continues, or else an unused one."""
        if self.frame_match and (stored_id := self.frame_match.ids.get(frame or 0)):
            return stored_id
        name = self.file.path if self.id == compute_image_id(self.file.path) else self.id
        preferred = compute_image_id(name, frame) if frame else self.id
        return _find_unused_id(preferred, self.digest, self.frame_match.stored_ids if self.frame_match else ())


def allocate_file_id(path: str, digest: str, used_ids: Container[str]) -> str:
    """Return the id of a new file at `path` with `digest`, which is not among `used_ids`. Concurrent jobs agree."""
    return _find_unused_id(compute_image_id(path), digest, used_ids)


def update_files(updater: Updater, files: Sequence[StoredFile], mutate: Mutation) -> None:
    """Apply `mutate` to all images of `files` through `updater`. Anchors come last, so a killed job repeats it."""
    multi_frame_ids = {stored.id for stored in files if stored.status.frame_count or not stored.status.fingerprint}
    updater.update_images(set(updater.list_frame_ids(multi_frame_ids)) - multi_frame_ids, mutate)
    updater.update_images([stored.id for stored in files], mutate)


def update_stored_files(updater: Updater, updates: Sequence[FileUpdate], hasher: GroupHasher) -> None:
    """Give the stored images of `updates` their new path and values, through `updater` and under `hasher`."""
    by_id = {update.id: update for update in updates if update.stored}

    def update_entry(entry: Entry) -> None:
        update, provenance = by_id[entry.provenance.file_id], entry.provenance
        entry.record.path, entry.record.on_disk = update.file.path, bool(update.file.fingerprint)
        provenance.removals.discard(Removal.FILE_MISSING)
        if update.readmit:
            with track_change(provenance, updater.change):
                provenance.removals -= DELETIONS
        update.assign(entry, hasher)
        if not update.needs_extraction:
            provenance.digest = provenance.digest or update.digest
        if status := provenance.file:
            status = status._replace(decoder_version=DECODER_VERSION) if update.is_verified else status
            if update.frame_match and update.frame_match.has_same_content:  # so that a killed job knows it again
                status = status._replace(size=update.file.size, digest=update.digest)
            if update.frame_match and update.frame_match.is_newly_tiled:
                provenance.widen_frame_values()
            if update.needs_extraction:
                provenance.file = status._replace(fingerprint=0)
            elif update.digest:
                fingerprint = update.file.fingerprint | status.fingerprint & SKIP_SIMILAR_FLAG
                provenance.file = status._replace(fingerprint=fingerprint, size=update.file.size, digest=update.digest)

    update_files(updater, [update.stored for update in by_id.values() if update.stored], update_entry)
    matches = [update.frame_match for update in by_id.values() if update.frame_match]
    remove_frames(updater, [image_id for match in matches for image_id in match.replaced_ids])


def remove_files(updater: Updater, files: Sequence[StoredFile]) -> None:
    """Take the images of `files`, which have gone, out of the results through `updater`. Their values are kept."""
    paths = {stored.id: stored.path for stored in files}

    def mark_missing(entry: Entry) -> None:
        if entry.record.path == paths[entry.provenance.file_id]:  # or another job has found where it moved to
            with track_change(entry.provenance, updater.change):
                entry.provenance.removals.add(Removal.FILE_MISSING)

    update_files(updater, files, mark_missing)


def remove_frames(updater: Updater, ids: Iterable[str]) -> None:
    """Take the images `ids`, which their files no longer have, out of the results through `updater`."""

    def mark_missing(entry: Entry) -> None:
        with track_change(entry.provenance, updater.change):
            entry.provenance.removals.add(Removal.FRAME_MISSING)

    updater.update_images(ids, mark_missing)


def set_header_values(entry: Entry, fields: Values, subject: Subject | None, hasher: GroupHasher) -> None:
    """Give `entry` the `fields` of its header, and the group of its `subject` or else of its file under `hasher`."""
    provenance = entry.provenance
    old_group = provenance.get_value(HEADER_LAYER, GROUP)
    group = hasher.compute_group(subject) if subject else old_group
    if not group and entry.record.frame is not None:
        group = hasher.compute_digest(f"file:{provenance.file_id}")
    is_migrated = not provenance.digest
    if (
        is_migrated
        and subject
        and old_group not in (None, group)
        and old_group != hasher.compute_migrated_group(subject)
    ):
        unknown_layer = LayerKey(Origin.UNKNOWN)  # a user had assigned another patient's group
        provenance.set_value(unknown_layer, GROUP, provenance.layers.get(unknown_layer, {}).get(GROUP, str(old_group)))
    provenance.set_layer(HEADER_LAYER, fields | ({GROUP: group} if group else {}))
    if is_migrated:
        explain_values(provenance, fields)
    if provenance.file:
        provenance.file = provenance.file._replace(subject=str(group or ""))


def _find_unused_id(preferred: str, digest: str, used_ids: Container[str]) -> str:
    alternatives = (compute_image_id(f"{preferred} {digest}", number) for number in itertools.count())
    return next(image_id for image_id in itertools.chain([preferred], alternatives) if image_id not in used_ids)
