"""Listing a collection's changes, and undoing one."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from visword.errors import InputError, NotFoundError
from visword.features.description import Entry
from visword.indexing.updates import Updater
from visword.metadata.history import UNDO_ACTION, create_change, get_change_time, revert_change, track_change
from visword.metadata.provenance import Removal, Revision, Value, is_set
from visword.runtime.concurrency import map_concurrently
from visword.runtime.json_model import JsonModel, json_key
from visword.solr.alias import Alias
from visword.solr.documents import parse_entry
from visword.solr.index import Index
from visword.solr.queries import STORED_IMAGES, build_change_filter

_MAX_SHOWN_LENGTH = 200

logger = logging.getLogger(__name__)


@dataclass
class ChangeSummary(JsonModel):
    """One run of a command that changed manual values, or removed images.

    Attributes:
        id: The argument for `undo`.
        time: When it started, in ISO 8601.
        action: `relabel`, `delete`, `add`, `ingest` or `undo`.
        images: The number of images that it touched.
        undoable: How many of those still have the values that it left.
        path: The first of those images, with its frame or time.
        description: What it did to that image.
    """

    id: Annotated[str, json_key("id")]
    time: Annotated[str, json_key("time")]
    action: Annotated[str, json_key("action")]
    images: Annotated[int, json_key("images")]
    undoable: Annotated[int, json_key("undoable")]
    path: Annotated[str, json_key("path")]
    description: Annotated[str, json_key("description")]


@dataclass
class UndoResult(JsonModel):
    """What `undo` did.

    Attributes:
        undone: The id of the change.
        action: The command that had made it.
        images: The number of images that were reverted.
        skipped: The number that were left alone, because their values have changed again.
        description: What the change had done to its first image.
    """

    undone: Annotated[str, json_key("undone")]
    action: Annotated[str, json_key("action")]
    images: Annotated[int, json_key("images")]
    skipped: Annotated[int, json_key("skipped")]
    description: Annotated[str, json_key("description")]


def list_changes(index: Index, filters: Sequence[str], limit: int) -> list[ChangeSummary]:
    """Return the last `limit` changes of the images in `index` that match `filters`, newest first."""
    counts, revertible_counts = index.statistics.count_changes(filters)

    def summarize_change(key: str) -> ChangeSummary:
        change_id, action = key.split()
        entry, description = _describe_change(index, change_id, filters)
        time = get_change_time(change_id).isoformat()
        location = entry.record.location
        return ChangeSummary(change_id, time, action, counts[key], revertible_counts.get(key, 0), location, description)

    return list(map_concurrently(summarize_change, itertools.islice(sorted(counts, reverse=True), limit)))


def undo_change(alias: Alias, change_id: str | None) -> UndoResult:
    """Revert the change `change_id` in `alias`, by default the latest revertible one that is not itself an undo."""
    alias.prepare_writes()
    counts, revertible_counts = alias.run(lambda index: index.statistics.count_changes())
    if change_id is None:
        keys = [key for key in revertible_counts if key.split()[1] != UNDO_ACTION]
    else:
        keys = [key for key in counts if key.split()[0] == change_id.strip().lower()]
    if not keys:
        cause = "no change to undo" if change_id is None else f'no change "{change_id[:50]}"'
        raise NotFoundError(f'"{alias.name}" has {cause}; see `visword history`')
    target_id, action = (key := max(keys)).split()
    if key not in revertible_counts:
        raise InputError(
            f"the change {target_id} is undone already, or later changes have replaced its values; undo those first"
        )
    updater, pending_ids, stale_file_ids = Updater(alias, create_change(UNDO_ACTION)), set(), set()

    def revert_entry(entry: Entry) -> None:
        provenance = entry.provenance
        was_missing = Removal.FRAME_MISSING in provenance.removals
        with track_change(provenance, updater.change):
            revert_change(provenance, target_id)
        if provenance.removals == {Removal.NO_FEATURES}:
            pending_ids.add(entry.record.id)
        if was_missing != (Removal.FRAME_MISSING in provenance.removals):
            stale_file_ids.add(provenance.file_id)

    _, description = alias.run(lambda index: _describe_change(index, target_id, ()))
    filters = [build_change_filter(target_id, is_revertible=True)]
    ids = alias.run(lambda index: index.reader.load_versions(filters, STORED_IMAGES))
    updater.update_images(ids, revert_entry)
    updater.update_images(stale_file_ids, _mark_incomplete)
    alias.commit()
    if pending_ids:
        logger.info("%d images were removed before the recipe changed; the next ingest adds them", len(pending_ids))
    return UndoResult(target_id, action, len(ids), counts[key] - len(ids), description)


def _mark_incomplete(anchor: Entry) -> None:
    """Make the next ingest read the file of `anchor`, whose stored frames are no longer those that it has."""
    if status := anchor.provenance.file:
        anchor.provenance.file = status._replace(fingerprint=0)


def _describe_change(index: Index, change_id: str, filters: Sequence[str]) -> tuple[Entry, str]:
    ids = index.reader.find_first_ids([build_change_filter(change_id), *filters], 1, STORED_IMAGES)
    (entry,) = map(parse_entry, index.reader.fetch_latest_metadata(ids).values())
    revisions = [revision for revision in entry.provenance.history if revision.change_id == change_id]
    return entry, ", ".join(map(_describe_revision, revisions))


def _describe_revision(revision: Revision) -> str:
    before = {delta.name: delta.before for delta in revision.deltas if delta.layer and delta.before is not None}
    after = {delta.name: delta.after for delta in revision.deltas if delta.layer and delta.after is not None}
    parts = [f"{name}: {_format_value(before.get(name))} → {_format_value(after.get(name))}" for name in before | after]
    removals = [delta for delta in revision.deltas if not delta.layer]
    return ", ".join(parts + [delta.name if delta.after else f"no longer {delta.name}" for delta in removals])


def _format_value(value: Value | None) -> str:
    if not is_set(value):
        return "not manual" if value is None else "empty"
    return '"' + ("; ".join(value) if isinstance(value, list) else str(value))[:_MAX_SHOWN_LENGTH] + '"'
