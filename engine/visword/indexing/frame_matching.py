"""Comparing the frames of a changed file with those that are stored."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from visword.features.description import Entry
from visword.images.content import is_same_picture, is_same_rendering
from visword.metadata.groups import GroupHasher, remove_issuer
from visword.metadata.provenance import Removal
from visword.solr.documents import StoredFile

MIN_MATCHING_FRACTION = 0.9  # of the frames that both versions have
MAX_DAMAGED_FRAMES = 2  # at the end of a truncated video
_MAX_TIME_DIFFERENCE = 0.01  # seconds


class FrameMatch(NamedTuple):
    """How a file's frames continue the images of a stored file.

    Attributes:
        is_same_file: Whether it is that file saved again, truncated or extended.
        is_equivalent: Whether it has exactly the stored frames, so that it needs no extraction.
        frame_count: The number of its readable frames.
        ids: The stored image that each frame continues, by index.
        stored_ids: All stored images of the file.
        current_ids: Those that the file had when it was last read.
        replaced_ids: Those whose frame now shows another picture.
        has_same_content: Whether the file is known to be unchanged, so that only its decoding may differ.
        is_newly_tiled: Whether it is a slide, which its anchor has shown whole until now.
    """

    is_same_file: bool
    is_equivalent: bool
    frame_count: int
    ids: dict[int, str]
    stored_ids: set[str]
    current_ids: set[str]
    replaced_ids: list[str]
    has_same_content: bool = False
    is_newly_tiled: bool = False


def match_frames(
    probes: Sequence[Entry],
    entries: Sequence[Entry],
    stored: StoredFile,
    digest: str,
    hasher: GroupHasher,
    *,
    is_named: bool,
) -> FrameMatch:
    """Compare the `probes` of a file with the content `digest` to the `entries` of the file `stored`.

    `hasher` identifies its patient. If it `is_named`, frames correspond by index alone.
    """
    versions: dict[int, list[Entry]] = defaultdict(list)  # a frame has several if its picture was ever replaced
    for entry in sorted(entries, key=lambda entry: (entry.provenance.digest != digest, _is_missing(entry))):
        versions[entry.record.frame or 0].append(entry)
    ids: dict[int, str] = {}
    outcomes: list[bool] = []
    for probe in probes:
        candidates = versions.get(frame := probe.record.frame or 0, [])
        match = next((entry for entry in candidates if is_named or _is_same_image(entry, probe, digest)), None)
        if match:
            ids[frame] = match.record.id
        if any(entry.description.icon for entry in candidates):
            outcomes.append(match is not None)
    probed_frames, current = {probe.record.frame or 0 for probe in probes}, _list_current(entries)
    replaced_ids = [
        entry.record.id
        for entry in current
        if (frame := entry.record.frame or 0) in probed_frames and ids.get(frame) != entry.record.id
    ]
    has_same_length = len(probes) == max(1, stored.status.frame_count)
    intact = outcomes if has_same_length else outcomes[: max(1, len(outcomes) - MAX_DAMAGED_FRAMES)]
    has_same_pictures = any(intact) and sum(intact) >= MIN_MATCHING_FRACTION * len(intact)
    return FrameMatch(
        is_same_file=is_named or (has_same_pictures and _is_same_patient(probes[0], stored, hasher)),
        is_equivalent=has_same_length and all(outcomes) and _is_decoded_alike(probes, current),
        ids=ids,
        stored_ids={entry.record.id for entry in entries},
        current_ids={entry.record.id for entry in current},
        frame_count=len(probes),
        replaced_ids=replaced_ids,
    )


def match_redecoded_frames(probes: Sequence[Entry], entries: Sequence[Entry], stored: StoredFile) -> FrameMatch:
    """Compare the `probes` of the unchanged file `stored` to its `entries`, which an earlier decoder gave.

    That decoder numbered frames without gaps, so they correspond in order, however their pixels have changed.
    """
    current, frame_count = _list_current(entries), stored.status.frame_count
    by_frame = {entry.record.frame or 0: entry for entry in sorted(entries, key=lambda entry: not _is_missing(entry))}
    pairs = [(probe, by_frame[index]) for index, probe in enumerate(probes) if index in by_frame]
    is_tiled = bool(probes[0].record.tile)
    if is_tiled:  # the earlier frames were its levels
        pairs = [(probe, entry) for probe, entry in pairs if probe.record.frame == 0]
    elif len(probes) < frame_count and probes[0].record.seconds is None:  # pages were channels or labels
        pairs = [
            (probe, entry) for probe, entry in pairs if entry.record.id == stored.id or has_same_picture(entry, probe)
        ]
    ids = {probe.record.frame or 0: entry.record.id for probe, entry in pairs}
    current_ids = {entry.record.id for entry in current}
    # Frames that were skipped as similar, or deleted under format 1, are not stored, and are no difference.
    has_same_frames = current_ids <= set(ids.values()) and not is_tiled
    return FrameMatch(
        is_same_file=True,
        is_equivalent=has_same_frames and _is_decoded_alike(probes, current),
        frame_count=len(probes),
        ids=ids,
        stored_ids={entry.record.id for entry in entries},
        current_ids=current_ids,
        replaced_ids=sorted(current_ids - {stored.id, *ids.values()}),
        has_same_content=True,
        is_newly_tiled=is_tiled,
    )


def has_same_picture(a: Entry, b: Entry) -> bool:
    """Return whether the entries or probes `a` and `b` show the same picture."""
    first, second = a.description, b.description
    return is_same_picture((first.icon, second.icon), (first.thumbnail, second.thumbnail))


def _is_decoded_alike(probes: Sequence[Entry], entries: Sequence[Entry]) -> bool:
    """Return whether extracting the frames of `probes` would give the descriptions in `entries` again."""
    by_frame = {probe.record.frame: probe for probe in probes}
    for entry in filter(lambda entry: entry.description.icon, entries):
        if (
            not (probe := by_frame.get(entry.record.frame))
            or probe.has_overlays
            or probe.record.size != entry.record.size
        ):
            return False
        first, second = probe.description, entry.description
        if abs((probe.record.seconds or 0) - (entry.record.seconds or 0)) > _MAX_TIME_DIFFERENCE:
            return False
        if not is_same_rendering((first.icon, second.icon), (first.thumbnail, second.thumbnail)):
            return False
    return True


def _list_current(entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if not _is_missing(entry)]


def _is_missing(entry: Entry) -> bool:
    return Removal.FRAME_MISSING in entry.provenance.removals


def _is_same_image(entry: Entry, probe: Entry, digest: str) -> bool:
    is_placeholder = not entry.description.icon
    return is_placeholder or entry.provenance.digest == digest or has_same_picture(entry, probe)


def _is_same_patient(probe: Entry, stored: StoredFile, hasher: GroupHasher) -> bool:
    subject, stored_group = probe.subject, stored.status.subject
    if not (subject and stored_group and (group := hasher.compute_group(subject))):
        return True
    if not stored.status.digest:
        return stored_group == hasher.compute_migrated_group(subject)
    # An issuer may have been added or removed.
    return stored_group in (group, remove_issuer(group)) or remove_issuer(stored_group) == group
