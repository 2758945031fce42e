"""Dividing a cluster of similar icons into groups of copies, by the pixels of their files."""

import contextlib
import functools
import os
from collections.abc import Generator, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cachetools
import numpy as np

from visword.errors import ImageError
from visword.features.description import Entry
from visword.images.content import compute_file_digest, compute_pixel_digest, identify_file
from visword.images.decoders.request import FrameRequest
from visword.images.decoding import decode_frames, decode_image
from visword.images.pixels import DecodedImage, limit_longest_side
from visword.metadata.record import Record
from visword.numerics.arrays import PixelArray
from visword.numerics.vectors import select_top_k
from visword.overlays.text import has_covered_text
from visword.ranking.copy_comparison import MAX_COMPARED_SIDE, is_near_copy
from visword.ranking.near_duplicates import compute_bandpass_descriptors
from visword.vocabulary.perceptual_hash import decode_icons, generate_orientations

_MAX_COMPARED_GROUPS = 3  # per image; those with the most similar icons
_MAX_SKIPPED_FRAMES = 100  # beyond this, a seek is faster than decoding on
_OPEN_FILE_COUNT = 4
_PIXEL_CACHE_BYTES = 512 << 20


class _ImageContent(NamedTuple):
    """Images that share one of their `keys` have equal pixels. Without `pixels`, no near copy can be confirmed."""

    keys: list[Hashable]
    pixels: PixelArray | None


@dataclass
class CopyGroup:
    """`entries` that are each a copy of the first, and whether all have equal pixels."""

    entries: list[Entry] = field(default_factory=list)
    is_exact: bool = True


class CopyConfirmer:
    """Confirms copies with `tolerance`, as `is_near_copy` takes it. It must be closed."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._compute_file_digest = functools.lru_cache(compute_file_digest)
        self._readers: dict[str, tuple[int, Generator[DecodedImage]]] = {}  # by path, with the next frame
        self._content: cachetools.LRUCache[str, _ImageContent] = cachetools.LRUCache(
            _PIXEL_CACHE_BYTES, lambda content: getattr(content.pixels, "nbytes", 1)
        )

    def close(self) -> None:
        """Close the files."""
        while self._readers:
            self._readers.popitem()[1][1].close()

    def group_copies(self, entries: Sequence[Entry]) -> list[CopyGroup]:
        """Return the groups of at least two of `entries`. Copies of copies are not chained."""
        # The largest comes first, so that it represents its group.
        entries = sorted(_drop_links(entries), key=lambda entry: -entry.record.width * entry.record.height)
        if len(entries) < 2:
            return []
        groups: list[CopyGroup] = []
        by_key: dict[Hashable, CopyGroup] = {}
        descriptors = np.empty((len(entries), len(entries[0].description.icon)), np.float32)  # of each group's first
        for entry in entries:
            keys, pixels = self._load_content(entry)
            if not (group := next(filter(None, map(by_key.get, keys)), None)):
                orientations = compute_bandpass_descriptors(generate_orientations(decode_icons(entry.description.icon)))
                similarities = (descriptors[: len(groups)] @ orientations.T).max(axis=1)
                nearest = (groups[row] for row in select_top_k(similarities, _MAX_COMPARED_GROUPS)) if groups else ()
                if group := next((other for other in nearest if self._is_copy(pixels, other.entries[0])), None):
                    group.is_exact = False
                else:
                    descriptors[len(groups)] = orientations[0]
                    groups.append(group := CopyGroup())
            group.entries.append(entry)
            by_key |= dict.fromkeys(keys, group)
        return [group for group in groups if len(group.entries) > 1]

    def _is_copy(self, pixels: PixelArray | None, other: Entry) -> bool:
        if pixels is None or (other_pixels := self._load_content(other).pixels) is None:
            return False
        return is_near_copy(other_pixels, pixels, self._tolerance)

    def _load_content(self, entry: Entry) -> _ImageContent:
        if not (content := self._content.get(entry.record.id)):
            content = self._content[entry.record.id] = self._read_content(entry)
        return content

    def _read_content(self, entry: Entry) -> _ImageContent:
        record, digest, thumbnail = entry.record, entry.provenance.digest, entry.description.thumbnail
        keys: list[Hashable] = [(digest, record.frame)] if digest else []
        if not (record.on_disk and (image := self._read_frame(record))):
            is_complete = thumbnail and not has_covered_text(thumbnail)  # the covered text may be all that differs
            return _ImageContent(keys, decode_image(thumbnail).pixels if thumbnail and is_complete else None)
        if not digest or self._compute_file_digest(record.path) != digest:
            keys.clear()
        keys.append(compute_pixel_digest(image))
        return _ImageContent(keys, limit_longest_side(image.pixels, MAX_COMPARED_SIDE))

    def _read_frame(self, record: Record) -> DecodedImage | None:
        """Return the frame of `record` if its file has it. Nearby frames share one pass over the file."""
        frame = record.frame or 0
        next_frame, reader = self._readers.pop(record.path, (frame + 1, None))
        if reader and not next_frame <= frame <= next_frame + _MAX_SKIPPED_FRAMES:
            reader.close()
            reader = None
        reader = reader or decode_frames(record.path, FrameRequest(start=frame))
        self._readers[record.path] = frame + 1, reader
        if len(self._readers) > _OPEN_FILE_COUNT:
            self._readers.pop(next(iter(self._readers)))[1].close()
        with contextlib.suppress(ImageError):
            image = next((image for image in reader if (image.frame or 0) >= frame), None)
            return image if image and image.frame == record.frame else None
        return None


def _drop_links(entries: Sequence[Entry]) -> list[Entry]:
    """Keep one name of each file. Deleting another as a copy would free nothing, or break a link."""
    files: dict[Hashable, Entry] = {}
    for entry in sorted(entries, key=lambda entry: os.path.islink(entry.record.path)):
        record = entry.record
        key: Hashable = record.id
        if record.on_disk:
            with contextlib.suppress(OSError):
                key = identify_file(record.path), record.frame
        files.setdefault(key, entry)
    return list(files.values())
