"""Relabeling and deleting the images that a user selects, and storing suggestions."""

import logging
from collections.abc import Callable

from visword.features.description import Entry
from visword.indexing.updates import Updater
from visword.metadata.edits import Edit
from visword.metadata.history import create_change, track_change
from visword.metadata.provenance import Provenance, Removal, Scope
from visword.solr.alias import Alias

Selection = dict[str, Scope]  # by image id

logger = logging.getLogger(__name__)


def relabel_images(alias: Alias, selection: Selection, edit: Edit) -> None:
    """Apply `edit` to the images of `selection` in `alias`, as one change."""
    overridden_ids = set()

    def apply_edit(entry: Entry, scope: Scope) -> None:
        edit.apply(entry.provenance, scope)
        if scope != Scope.FRAME and not entry.provenance.removals and _has_own_values(entry.provenance, edit):
            overridden_ids.add(entry.record.id)

    _edit_selection(Updater(alias, create_change("relabel")), selection, apply_edit)
    if overridden_ids:
        logger.info("%d frames keep their own values; select them with --frame to replace those", len(overridden_ids))


def delete_images(alias: Alias, selection: Selection) -> None:
    """Take the images of `selection` out of the results of `alias`, as one change."""

    def mark_deleted(entry: Entry, scope: Scope) -> None:
        entry.provenance.removals.add(Removal.FRAME_DELETED if scope == Scope.FRAME else Removal.FILE_DELETED)

    _edit_selection(Updater(alias, create_change("delete")), selection, mark_deleted)


def store_suggestions(alias: Alias, suggestions: dict[str, dict[str, float]]) -> None:
    """Store `suggestions`, the probabilities of labels by image id, in `alias`. They are not part of the history."""

    def set_suggested(entry: Entry) -> None:
        entry.record.suggested = suggestions[entry.record.id]

    Updater(alias, create_change("annotate")).update_images(suggestions, set_suggested)
    alias.commit()


def _has_own_values(provenance: Provenance, edit: Edit) -> bool:
    values, file_values = provenance.resolve_values(), provenance.resolve_values(include_frame_scope=False)
    return any(values.get(name) != file_values.get(name) for name in edit.values)


def _edit_selection(updater: Updater, selection: Selection, apply: Callable[[Entry, Scope], None]) -> None:
    file_scopes: dict[str, Scope] = {}

    def mutate(entry: Entry) -> None:
        scope = selection.get(entry.record.id) or file_scopes[entry.provenance.file_id]
        if entry.record.frame is None:
            scope = Scope.FILE if scope == Scope.FRAME else scope
        elif scope != Scope.FRAME:
            file_scopes[entry.provenance.file_id] = scope
        with track_change(entry.provenance, updater.change):
            apply(entry, scope)

    updater.update_images(selection, mutate)
    updater.alias.commit()
    # What is assigned to a file also holds for its removed frames, and for those that a job has written meanwhile.
    if other_ids := set(updater.list_frame_ids(file_scopes)) - selection.keys():
        updater.update_images(other_ids, mutate)
        updater.alias.commit()
