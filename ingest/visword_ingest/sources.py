"""Listing the files to ingest."""

import functools
import os
import re
import stat
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from visword.errors import InputError
from visword.images.content import SourceFile, describe_file, identify_file
from visword.images.formats import is_candidate_file
from visword.metadata.identifiers import canonicalize_path

Sources = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_SYSTEM_DIRECTORY_PATTERN = re.compile(
    r"[#@]recycle|\$recycle\.bin|recycler|[#@~]snapshot|@recently-snapshot|@eadir|@__thumb|__macosx|lost\+found"
    r"|system volume information|network trash folder",
    re.IGNORECASE,
)


class Failure(NamedTuple):
    """A file or directory that was not read, or not whole."""

    path: str
    reason: str


@dataclass
class Listing:
    """The source directories `roots`, the candidate `files` by path, the `failures`, and what was `skipped`."""

    roots: list[str] = field(default_factory=list)
    files: dict[str, SourceFile] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    skipped: list[Failure] = field(default_factory=list)


def normalize_sources(sources: Sources) -> list[str]:
    """Return `sources`, one path or several, as a list of strings."""
    return [os.fspath(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]


def list_files(sources: Sources) -> Listing:
    """List `sources` recursively. Hidden files, and those that are certainly not images, are skipped."""
    listing = Listing()
    visited: set[Hashable] = set()
    resolve = functools.cache(os.path.realpath)
    for source in normalize_sources(sources):
        try:
            status = os.stat(source)
        except OSError as error:
            cause = _describe_error(error)
            raise InputError(f"{source}: {cause}; check the path, and that its disk is mounted") from None
        if stat.S_ISDIR(status.st_mode):
            listing.roots.append(os.path.realpath(source))
            _walk_directory(listing.roots[-1], listing, visited)
        else:
            _add_file(canonicalize_path(source, resolve), "", status, listing)
    return listing


def _walk_directory(root: str, listing: Listing, visited: set[Hashable]) -> None:
    # Links are followed last, so that a directory that is reachable both ways keeps its own name.
    directories, links = [""], list[str]()
    while directories or links:
        subdirectory = (directories or links).pop()
        path = os.path.join(root, subdirectory).rstrip(os.sep) or os.sep
        try:
            if (identity := identify_file(path)) in visited:
                if _is_link_to_ancestor(path):
                    reason = "a link to a parent directory, which would loop; its images are read once"
                    listing.failures.append(Failure(path, reason))
                continue
            visited.add(identity)
            with os.scandir(path) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            listing.failures.append(Failure(path, f"the directory cannot be read: {_describe_error(error)}"))
            continue
        posix_subdirectory = subdirectory.replace(os.sep, "/")
        for entry in entries:
            try:
                if entry.name.startswith("."):
                    listing.skipped.append(Failure(entry.path, "hidden"))
                elif _SYSTEM_DIRECTORY_PATTERN.fullmatch(entry.name):
                    listing.skipped.append(Failure(entry.path, "a recycle bin, a snapshot or a system directory"))
                elif entry.is_dir():
                    (links if entry.is_symlink() else directories).append(os.path.join(subdirectory, entry.name))
                else:
                    _add_file(entry.path, posix_subdirectory, entry.stat(), listing)
            except OSError as error:
                prefix = "a broken link: " if entry.is_symlink() else ""
                listing.failures.append(Failure(entry.path, prefix + _describe_error(error)))


def _is_link_to_ancestor(path: str) -> bool:
    parent = os.path.realpath(os.path.dirname(path))
    return os.path.islink(path) and (parent + os.sep).startswith(os.path.realpath(path) + os.sep)


def _add_file(path: str, subdirectory: str, status: os.stat_result, listing: Listing) -> None:
    if stat.S_ISREG(status.st_mode) and is_candidate_file(path):
        listing.files.setdefault(path, describe_file(path, status, subdirectory))
    else:
        listing.skipped.append(Failure(path, "not an image"))


def _describe_error(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
