"""Detection of deleted files, with a guard against sources that are only unmounted."""

import os
from collections import Counter
from collections.abc import Collection, Iterable

from visword.errors import ViswordError
from visword.indexing.identity import is_missing
from visword.solr.documents import StoredFile

MIN_IMAGES_OF_MOUNT_POINT = 10  # an empty directory that had this many indexed images is probably unmounted


def find_deleted_files(
    unlisted: Iterable[StoredFile], roots: list[str], listed: Collection[StoredFile], *, force: bool
) -> list[StoredFile]:
    """Return those of the indexed files `unlisted` that lie under `roots` and no longer exist.

    The indexed files `listed` were found. Unless `force` is set, a source that looks unmounted raises an error.
    """
    prefixes = tuple(os.path.join(root, "") for root in roots)
    candidates = (stored for stored in unlisted if stored.on_disk and not is_missing(stored))
    deleted = [stored for stored in candidates if stored.path.startswith(prefixes) and _is_deleted(stored.path)]
    if deleted and not force:
        _check_mounted(deleted, roots, listed)
    return deleted


def _check_mounted(deleted: list[StoredFile], roots: list[str], listed: Collection[StoredFile]) -> None:
    image_counts: Counter[str] = Counter()
    for stored in deleted:
        image_counts[os.path.dirname(stored.path)] += max(1, stored.status.image_count)
    ancestor_counts: Counter[str] = Counter()
    for directory, count in image_counts.items():
        ancestor_counts[_find_existing_ancestor(directory)] += count
    for directory, count in ancestor_counts.items():
        if _is_empty(directory) and (
            count >= MIN_IMAGES_OF_MOUNT_POINT or directory in roots or os.path.islink(directory)
        ):
            raise _build_unmounted_error(f"{directory} is empty, and had {count:,} indexed images")
    # One long video that was deleted from a directory that still has files is no sign of an unmounted disk.
    unreachable_count = sum(count for directory, count in image_counts.items() if _is_empty(directory))
    listed_count = sum(stored.status.image_count for stored in listed)
    if unreachable_count > listed_count or len(deleted) > len(listed):
        missing_count = image_counts.total()
        raise _build_unmounted_error(
            f"{missing_count:,} of the {missing_count + listed_count:,} indexed images are missing"
        )


def _is_empty(directory: str) -> bool:
    return not os.path.isdir(directory) or not os.listdir(directory)


def _is_deleted(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:  # an unreadable directory may still hold the file
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _find_existing_ancestor(path: str) -> str:
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return path


def _build_unmounted_error(cause: str) -> ViswordError:
    return ViswordError(
        f"{cause}, so the source looks unmounted and nothing was changed. If the files were deleted, add --force"
    )
