"""Recording and reverting changes of manual values, and removals. Each image stores its own part of a change."""

import contextlib
import datetime
import secrets
import time
from collections.abc import Iterator
from typing import NamedTuple

from visword.metadata.provenance import (
    MANUAL_ORIGINS,
    Delta,
    LayerKey,
    Provenance,
    Removal,
    Revision,
    Scope,
    Value,
)

UNDO_ACTION = "undo"
_TIME_DIGITS, _RANDOM_DIGITS = 13, 3

_Snapshot = dict[tuple[LayerKey | None, str], Value]


class Change(NamedTuple):
    """One run of the command `action`. An `id` starts with the time in microseconds, so ids sort by time."""

    id: str
    action: str


def create_change(action: str) -> Change:
    """Return a new change by the command `action`."""
    return Change(f"{time.time_ns() // 1000:0{_TIME_DIGITS}x}{secrets.token_hex(2)[:_RANDOM_DIGITS]}", action)


def get_change_time(change_id: str) -> datetime.datetime:
    """Return when the change `change_id` started, in UTC."""
    return datetime.datetime.fromtimestamp(int(change_id[:_TIME_DIGITS], 16) // 1_000_000, datetime.UTC)


@contextlib.contextmanager
def track_change(provenance: Provenance, change: Change) -> Iterator[None]:
    """Append what the block does to the manual values and removals of `provenance` to its history, under `change`."""
    before = _take_snapshot(provenance)
    yield
    after = _take_snapshot(provenance)
    deltas = [
        Delta(*key, before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)
    ]
    if deltas:
        provenance.history.append(Revision(*change, deltas))


def is_revertible(provenance: Provenance, revision: Revision) -> bool:
    """Return whether `provenance` still has the values that `revision` left, so that reverting it loses nothing."""
    snapshot = _take_snapshot(provenance)
    names = {delta.name for delta in revision.deltas if delta.layer}
    scopes = {delta.layer.scope == Scope.FRAME for delta in revision.deltas if delta.layer}
    # A later change may have assigned the same name in another layer of the same image or file.
    expected = {(delta.layer, delta.name): delta.after for delta in revision.deltas}
    related = {key for key in snapshot if key[0] and key[1] in names and (key[0].scope == Scope.FRAME) in scopes}
    return all(snapshot.get(key) == expected.get(key) for key in related | expected.keys())


def revert_change(provenance: Provenance, change_id: str) -> None:
    """Revert the revisions of `provenance` under `change_id`, unless a later change has replaced their values."""
    for revision in reversed(provenance.history):
        if revision.change_id == change_id and is_revertible(provenance, revision):
            for layer, name, before, _ in revision.deltas:
                if layer:
                    provenance.set_value(layer, name, before)
                elif before:
                    provenance.removals.add(Removal(name))
                else:
                    provenance.removals.discard(Removal(name))


def inherit_file_values(provenance: Provenance, anchor: Provenance) -> None:
    """Give the frame `provenance` the values and the deletion that `anchor` has for the whole file, with history."""

    def is_file_delta(delta: Delta) -> bool:
        return delta.layer.scope != Scope.FRAME if delta.layer else delta.name == Removal.FILE_DELETED

    provenance.layers = {layer: values for layer, values in provenance.layers.items() if layer.scope == Scope.FRAME}
    provenance.layers |= {layer: dict(values) for layer, values in anchor.layers.items() if layer.scope != Scope.FRAME}
    provenance.removals = provenance.removals - {Removal.FILE_DELETED} | anchor.removals & {Removal.FILE_DELETED}
    known_ids = {revision.change_id for revision in provenance.history}
    for change_id, action, deltas in anchor.history:
        if change_id not in known_ids and (file_deltas := list(filter(is_file_delta, deltas))):
            provenance.history.append(Revision(change_id, action, file_deltas))


def _take_snapshot(provenance: Provenance) -> _Snapshot:
    snapshot: _Snapshot = {(None, removal): 1 for removal in provenance.removals if removal != Removal.NO_FEATURES}
    for layer, values in provenance.layers.items():
        if layer.origin in MANUAL_ORIGINS:
            snapshot |= {(layer, name): value for name, value in values.items()}
    return snapshot
