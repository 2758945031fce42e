"""Matching the paths in a manifest's rows to files and directories."""

import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from visword.errors import InputError
from visword.metadata.identifiers import canonicalize_path
from visword.metadata.normalization import normalize_text
from visword_ingest.manifest.parsing import Manifest, Row
from visword_ingest.sources import Listing

_Parts = tuple[str, ...]
_ANY_DIRECTORY = ("",)  # the base of a bare file name
_ANCHOR_PATTERN = re.compile(r"[A-Za-z]:|[\\/]")


class UnmatchedRow(NamedTuple):
    """A row that names no image of the sources."""

    line: int
    path: str
    reason: str


@dataclass
class RowMatches:
    """The rows for `files` and `directories` by path, those whose path is `missing` or `outside` the sources."""

    files: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    directories: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    missing: list[Row] = field(default_factory=list)
    outside: list[Row] = field(default_factory=list)


class _Candidate(NamedTuple):
    """The file or directory `path` under the source `root`, which a row names if it is read from `base`."""

    path: str
    root: _Parts
    base: _Parts


def list_named_paths(manifest: Manifest) -> list[str]:
    """Return the existing files and directories that the rows of `manifest` name, directories first."""
    directory = os.path.realpath(manifest.path.parent)
    files, directories = list[str](), list[str]()
    for row in manifest.rows:
        for path in _list_candidate_paths(directory, row):
            if (is_file := os.path.isfile(path)) or os.path.isdir(path):
                (files if is_file else directories).append(path)
                break
    return [*sorted(set(directories)), *dict.fromkeys(files)]


def match_rows(manifest: Manifest, listing: Listing, stored_paths: Container[str] = ()) -> RowMatches:
    """Match the rows of `manifest` that have a path to `listing`. One that names `stored_paths` means no other file."""
    directory = os.path.realpath(manifest.path.parent)
    canonicalize = functools.partial(canonicalize_path, resolve=functools.cache(os.path.realpath))
    get_canonical_files = functools.cache(lambda: {canonicalize(path): path for path in listing.files})
    get_directories = functools.cache(lambda: _list_directories(listing))
    matches, unresolved, resolved_roots = RowMatches(), [], set()
    for row in filter(lambda row: row.path, manifest.rows):
        paths = _list_candidate_paths(directory, row)
        if paths and paths[0] in listing.files:
            matches.files[paths[0]].append(row)
        elif path := next(filter(None, map(get_canonical_files().get, map(canonicalize, paths))), None):
            matches.files[path].append(row)
        elif path := next(filter(os.path.exists, paths), None):
            path = get_directories().get(os.path.realpath(path))
            (matches.directories[path] if path else matches.outside).append(row)
        elif any(canonicalize(path) in stored_paths for path in paths):
            matches.missing.append(row)
        else:
            unresolved.append(row)
            continue
        resolved_roots.add(_get_path_root(row))
    if unresolved:
        _match_by_ending(manifest, listing, unresolved, resolved_roots, matches)
    return matches


def split_path(path: str) -> _Parts:
    """Return the components of `path` as written on any system, without regard to letter case."""
    return tuple(part for part in re.split(r"[\\/]", normalize_text(path)) if part not in ("", "."))


def _list_candidate_paths(directory: str, row: Row) -> list[str]:
    if not row.path or "\0" in row.path:
        return []
    return [os.path.join(directory, path) for path in dict.fromkeys([row.path, row.path.replace("\\", "/")])]


def _list_directories(listing: Listing) -> dict[str, str]:
    """Return the directories above the files of `listing`, by their real paths."""
    directories: set[str] = set()
    for path in {os.path.dirname(path) for path in listing.files}:
        while path not in directories:
            directories.add(path)
            path = os.path.dirname(path)
    return {os.path.realpath(path): path for path in sorted(directories, key=os.path.islink, reverse=True)}


def _get_path_root(row: Row) -> str:
    """Return the drive or root of the path of `row`, or "" if it is relative."""
    return match[0].lower() if (match := _ANCHOR_PATTERN.match(row.path)) else ""


def _match_by_ending(
    manifest: Manifest, listing: Listing, rows: list[Row], resolved_roots: set[str], matches: RowMatches
) -> None:
    """Match paths that were written on another machine, in another letter case, or relative to another directory.

    All rows must be read from the same base. A row whose file was deleted would otherwise match a namesake.
    """
    manifest_base = split_path(os.path.realpath(manifest.path.parent))
    candidates = list(_find_candidates(listing, rows))
    votes: dict[Hashable, Counter[_Parts]] = defaultdict(Counter)
    for row, found in zip(rows, candidates, strict=True):
        for root, base in {(candidate.root, candidate.base) for candidate in found}:
            votes[_get_path_root(row), root][base] += 1
    relative_count = sum(not _get_path_root(row) for row in rows)

    @functools.cache
    def select_base(path_root: str, root: _Parts) -> _Parts | None:
        counts = votes[path_root, root]
        if path_root:
            is_local = path_root in resolved_roots or root in counts
            return (
                root if is_local else max(counts, key=lambda base: (counts[base], base[-1:] == root[-1:], -len(base)))
            )
        if "" in resolved_roots or manifest_base in counts:
            return manifest_base
        trusted = [base for base in counts if root[: len(base)] == base or 2 * counts[base] > max(2, relative_count)]
        return max(trusted, key=counts.__getitem__, default=None)

    for row, found in zip(rows, candidates, strict=True):
        path_root = _get_path_root(row)
        paths = sorted({path for path, root, base in found if base == select_base(path_root, root)})
        if not (paths or path_root or resolved_roots) and len(namesakes := sorted({path for path, *_ in found})) > 1:
            paths = namesakes
        if not paths:
            matches.missing.append(row)
            continue
        other_rows = (matches.files if paths[0] in listing.files else matches.directories)[paths[0]]
        if len(paths) > 1 or (other_rows and split_path(other_rows[0].path) != split_path(row.path)):
            conflict = f" and {paths[1]}" if len(paths) > 1 else f", as line {other_rows[0].line} may"
            raise InputError(
                f'{manifest.path}, line {row.line}: "{row.path}" may mean {paths[0]}{conflict}; '
                "write the path relative to the manifest's directory"
            )
        other_rows.append(row)


def _find_candidates(listing: Listing, rows: list[Row]) -> Iterator[list[_Candidate]]:
    """Yield, for each of `rows`, the files and directories of `listing` whose path has the same ending."""
    depths: dict[str, int] = {}  # below the source, by path
    for path, file in listing.files.items():
        depth = file.subdirectory.count("/") + 1 + bool(file.subdirectory)
        while depth and path not in depths:
            depths[path] = depth
            path, depth = os.path.dirname(path), depth - 1
    row_parts = [split_path(row.path) for row in rows]
    names = {parts[-1:] for parts in row_parts}
    by_ending: dict[_Parts, list[tuple[str, _Parts]]] = defaultdict(list)
    by_relative_path: dict[_Parts, list[tuple[str, _Parts]]] = defaultdict(list)
    for path, depth in depths.items():
        if (parts := split_path(path))[-1:] in names:
            by_relative_path[parts[-depth:]].append((path, parts))
            for start in range(len(parts)):
                by_ending[parts[start:]].append((path, parts))
    for row, written in zip(rows, row_parts, strict=True):
        if _get_path_root(row):  # so it must end in a file's whole path under its source
            yield [
                _Candidate(path, parts[: -depths[path]], written[:start])
                for start in range(len(written))
                for path, parts in by_relative_path.get(written[start:], ())
            ]
        else:
            found = [
                _Candidate(path, parts[: -depths[path]], parts[: -len(written)])
                for path, parts in by_ending.get(written, ())
            ]
            is_bare_name = len(written) == 1
            yield found + [candidate._replace(base=_ANY_DIRECTORY) for candidate in found if is_bare_name]
