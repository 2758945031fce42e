"""Deciding which stored file each source file is: by its path and status, its content digest, or its pictures."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from more_itertools import chunked, constrained_batches

from visword.features.description import Entry
from visword.images.content import SKIP_SIMILAR_FLAG, SourceFile, compute_file_digest, describe_file
from visword.images.decoding import DECODER_VERSION
from visword.indexing.frame_matching import FrameMatch, match_frames, match_redecoded_frames
from visword.metadata.provenance import Removal
from visword.solr.alias import Alias
from visword.solr.documents import PREVIEW_FIELDS, StoredFile, parse_description, parse_entry
from visword.solr.index import Index
from visword.solr.queries import IDS_PER_FILTER, STORED_IMAGES, build_file_filter, build_id_filter
from visword.solr.writer import WRITE_BATCH_SIZE

# Decodes the files at some paths, and returns a probe of each readable frame, by path. A skipped file has none.
Prober = Callable[[list[str]], dict[str, list[Entry]]]

_MAX_PROBED_IMAGES = 50_000  # in memory at a time


@dataclass
class FileMatcher:
    """Matches the source `files`, by path, with `stored_files` of the collection `alias`.

    Attributes:
        digests: The content digests that are known, by path. "" marks an unreadable file.
        matches: The stored file that each source file is, by path.
        frame_matches: How the frames correspond, for the files that were probed.
        verify_content: Whether content decides even where a file's size and mtime are unchanged.
        unmatched_stored: The stored files that match no source file, by id.
    """

    alias: Alias
    files: Mapping[str, SourceFile]
    stored_files: Sequence[StoredFile]
    digests: dict[str, str] = field(default_factory=dict)
    verify_content: bool = False
    matches: dict[str, StoredFile] = field(default_factory=dict)
    frame_matches: dict[str, FrameMatch] = field(default_factory=dict)
    unmatched_stored: dict[str, StoredFile] = field(default_factory=dict)
    _probes: dict[str, list[Entry]] = field(default_factory=dict)

    def match_by_content(self) -> None:
        """Match unchanged files without opening them, and then touched and moved ones by their digests."""
        for stored in self.stored_files:
            file = None if self.verify_content else self.files.get(stored.path)
            if file and has_same_status(stored, file) and not is_missing(stored) and file.path not in self.matches:
                self.matches[file.path] = stored
            else:
                self.unmatched_stored[stored.id] = stored
        sizes = {stored.status.size for stored in self.unmatched_stored.values() if stored.status.digest}
        stored_paths = {stored.path for stored in self.unmatched_stored.values()}
        paths = [path for path in self.list_unmatched() if path in stored_paths or self.files[path].size in sizes]
        digests = {path: digest for path in paths if (digest := self.get_digest(path))}
        for stored in self._list_unmatched_stored():
            if digests.get(stored.path) == stored.status.digest and stored.path not in self.matches:
                self._record_match(stored.path, stored)
        keys = {path: digest for path, digest in digests.items() if path not in self.matches and self._is_on_disk(path)}
        known = set(keys.values())
        gone = [
            stored
            for stored in self._list_unmatched_stored()
            if stored.status.digest in known and self._is_vacated(stored)
        ]
        for path, stored in _pair_by_key(keys, [(stored.status.digest, stored) for stored in gone]):
            self._record_match(path, stored)

    def match_by_picture(self, paths: Iterable[str], probe: Prober) -> None:
        """Match those of `paths` that are a stored file saved again, and the frames of those that are matched."""
        by_path: dict[str, list[StoredFile]] = defaultdict(list)
        for stored in self._list_unmatched_stored():
            by_path[stored.path].append(stored)
        paths = list(paths)
        new_paths = [path for path in paths if path not in self.matches and self._is_on_disk(path)]
        undigested = [stored for stored in self._list_unmatched_stored() if not stored.status.digest]
        undigested = list(filter(self._is_vacated, undigested)) if new_paths else []
        probed = {path for path in paths if path in self.matches or path in by_path}
        probed.update(new_paths if undigested else ())
        self._probes = probe(sorted(probed)) if probed else {}
        self._verify_pairs((path, self.matches[path]) for path in self._probes if path in self.matches)
        self._verify_pairs((path, stored) for path in self._probes for stored in by_path.get(path, ()))
        if undigested:
            self._match_undigested(undigested)

    def check_stale_files(self, paths: Iterable[str], probe: Prober) -> set[str]:
        """Return those of the matched `paths` whose stored images the present decoder confirms.

        The others get a frame match, or become new files if they are no longer indexable.
        """
        confirmed, earlier_probes = set(), self._probes
        batches = constrained_batches(
            paths, _MAX_PROBED_IMAGES, get_len=lambda path: max(1, self.matches[path].status.frame_count), strict=False
        )
        for batch in batches:
            self._probes = probe(list(batch))
            self._verify_pairs((path, self.matches[path]) for path in self._probes)
            for path, probes in self._probes.items():
                if not probes:
                    stored, earlier_probes[path] = self.matches.pop(path), probes
                    self.unmatched_stored[stored.id] = stored
                elif self.frame_matches[path].is_equivalent:
                    del self.frame_matches[path]
                    confirmed.add(path)
        self._probes = earlier_probes
        return confirmed

    def get_digest(self, path: str) -> str:
        """Return the content digest of the source file at `path`, or "" if it cannot be read."""
        if path not in self.digests:
            self.digests[path] = compute_file_digest(path)
        return self.digests[path]

    def list_unmatched(self) -> list[str]:
        """Return the paths of the source files that are new, as far as is known."""
        return [path for path in self.files if path not in self.matches]

    def list_replaced(self) -> list[StoredFile]:
        """Return the stored files whose path now holds another readable image."""
        return [
            stored
            for stored in self.unmatched_stored.values()
            if not is_missing(stored) and (stored.path in self.matches or stored.path in self._probes)
        ]

    def _list_unmatched_stored(self) -> list[StoredFile]:
        return sorted(self.unmatched_stored.values(), key=is_missing)

    def _record_match(self, path: str, stored: StoredFile) -> None:
        self.matches[path] = stored
        self.unmatched_stored.pop(stored.id, None)

    def _has_same_content(self, path: str, stored: StoredFile) -> bool:
        if stored.status.digest:
            return stored.status.digest == self.get_digest(path)
        return stored.path == path and has_same_status(stored, self.files[path])

    def _is_on_disk(self, path: str) -> bool:
        return bool(self.files[path].fingerprint)

    def _is_vacated(self, stored: StoredFile) -> bool:
        """Return whether the path of `stored` no longer holds its content."""
        if not stored.on_disk or is_missing(stored) or stored.path in self.matches:
            return stored.on_disk
        try:
            file = self.files.get(stored.path) or describe_file(stored.path, os.stat(stored.path))
        except OSError as error:  # an unreadable directory may still hold the file
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        is_unchanged = has_same_status(stored, file) and not (self.verify_content and file.path in self.files)
        return not is_unchanged and self.get_digest(file.path) not in ("", stored.status.digest)

    def _match_undigested(self, stored_files: list[StoredFile]) -> None:
        """Recognize files from format 1 that moved before they had a digest, by their icons."""
        icons = self.alias.run(lambda index: dict(_load_icons(index, stored_files)))
        key_functions: list[tuple[Callable[[str], Hashable], Callable[[StoredFile], Hashable]]] = [
            (lambda path: self._probes[path][0].description.icon, lambda stored: icons.get(stored.id)),
            (lambda path: self.files[path].fingerprint, lambda stored: stored.status.fingerprint & ~SKIP_SIMILAR_FLAG),
            (os.path.basename, lambda stored: os.path.basename(stored.path)),
        ]
        for get_file_key, get_stored_key in key_functions:
            keys = {
                path: get_file_key(path) for path, probes in self._probes.items() if probes and path not in self.matches
            }
            candidates = [
                (get_stored_key(stored), stored) for stored in stored_files if stored.id in self.unmatched_stored
            ]
            self._verify_pairs(_pair_by_key(keys, candidates))

    def _verify_pairs(self, pairs: Iterable[tuple[str, StoredFile]]) -> None:
        for batch in chunked([(path, stored) for path, stored in pairs if self._probes[path]], WRITE_BATCH_SIZE):
            self.alias.run(functools.partial(self._verify_batch, pairs=batch))

    def _verify_batch(self, index: Index, pairs: list[tuple[str, StoredFile]]) -> None:
        frames: dict[str, list[Entry]] = defaultdict(list)
        filters, fields = [build_file_filter(stored.id for _, stored in pairs)], PREVIEW_FIELDS
        for entry in map(parse_entry, index.reader.scan_serialized_entries(filters, STORED_IMAGES, fields)):
            frames[entry.provenance.file_id].append(entry)
        for path, stored in pairs:
            is_matched = self.matches.get(path) is stored
            if not (is_matched or (path not in self.matches and stored.id in self.unmatched_stored)):
                continue
            if is_stale(stored) and self._has_same_content(path, stored):
                self._record_match(path, stored)
                self.frame_matches[path] = match_redecoded_frames(self._probes[path], frames[stored.id], stored)
            else:
                is_named = not self._is_on_disk(path)  # the caller's name is its identity
                match = match_frames(
                    self._probes[path],
                    frames[stored.id],
                    stored,
                    self.get_digest(path),
                    index.hasher,
                    is_named=is_named,
                )
                if is_matched or match.is_same_file:
                    self._record_match(path, stored)
                    self.frame_matches[path] = match


def has_same_status(stored: StoredFile, file: SourceFile) -> bool:
    """Return whether `stored` was complete when `file` had its present size and mtime."""
    return stored.status.fingerprint & ~SKIP_SIMILAR_FLAG == file.fingerprint != 0


def is_stale(stored: StoredFile) -> bool:
    """Return whether `stored` was completed by an earlier decoder."""
    return bool(stored.status.image_count) and stored.status.decoder_version < DECODER_VERSION


def is_missing(stored: StoredFile) -> bool:
    """Return whether `stored` left the results because its file had gone or been replaced."""
    return Removal.FILE_MISSING in stored.removals


def _load_icons(index: Index, stored_files: list[StoredFile]) -> Iterator[tuple[str, bytes]]:
    for ids in chunked((stored.id for stored in stored_files), IDS_PER_FILTER):
        for document in index.reader.scan_serialized_entries([build_id_filter(ids)], STORED_IMAGES, "id,icon"):
            yield document["id"], parse_description(document).icon


def _pair_by_key(
    keys: Mapping[str, Hashable], candidates: Iterable[tuple[Hashable, StoredFile]]
) -> Iterator[tuple[str, StoredFile]]:
    """Pair paths and `candidates` that have equal `keys`. Among copies, paths with the longest common ending pair."""
    buckets: dict[Hashable, tuple[list[str], list[StoredFile]]] = defaultdict(lambda: ([], []))
    for key, stored in candidates:
        buckets[key][1].append(stored)
    for path, key in keys.items():
        if key in buckets:
            buckets[key][0].append(path)
    for paths, stored_files in buckets.values():
        if len(paths) == len(stored_files) == 1:
            yield paths[0], stored_files[0]
        elif paths:
            present = [stored for stored in stored_files if not is_missing(stored)]
            pairs = dict(_pair_by_ending(sorted(paths), present))
            remaining = sorted(set(paths) - pairs.keys())
            yield from (pairs | dict(_pair_by_ending(remaining, list(filter(is_missing, stored_files))))).items()


def _pair_by_ending(paths: list[str], stored_files: list[StoredFile]) -> Iterator[tuple[str, StoredFile]]:
    for depth in range(max((path.count(os.sep) for path in paths), default=0), -1, -1):
        by_ending: dict[tuple[str, ...], list[StoredFile]] = defaultdict(list)
        for stored in sorted(stored_files, key=lambda stored: stored.path, reverse=True):
            by_ending[_get_ending(stored.path, depth)].append(stored)
        unpaired = []
        for path in paths:
            if bucket := by_ending.get(_get_ending(path, depth)):
                yield path, bucket.pop()
            else:
                unpaired.append(path)
        paths, stored_files = unpaired, [stored for bucket in by_ending.values() for stored in bucket]


def _get_ending(path: str, depth: int) -> tuple[str, ...]:
    return tuple(path.split(os.sep)[::-1][:depth])
