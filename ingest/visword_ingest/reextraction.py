"""Rebuilding a collection from its files, which other extractors or models require."""

import contextlib
import functools
import os
from collections.abc import Iterator

from visword.collection import Collection
from visword.errors import ViswordError
from visword.features.description import Entry
from visword.indexing.frame_matching import has_same_picture
from visword.metadata.recipe import Recipe, RecipeSource
from visword_ingest.workers.pool import WorkerPool
from visword_ingest.workers.worker import Task


def rebuild(
    collection: Collection, recipe: RecipeSource | None = None, *, reread: bool = False, workers: int | None = None
) -> None:
    """Give a collection a new vocabulary or recipe. Metadata is kept. If a needed file is unreadable, nothing changes.

    Args:
        collection: The collection.
        recipe: A preset's name, a TOML file or a `Recipe`. By default the current one.
        reread: Whether to read the files even if the extractors are the same.
        workers: Number of worker processes. By default one per core.
    """
    extract_files = functools.partial(_extract_files, WorkerPool(collection.config, workers))
    collection.writer.rebuild(recipe, extract_files=extract_files, force_extraction=reread)


def _extract_files(pool: WorkerPool, recipe: Recipe, entries: list[Entry]) -> Iterator[Entry]:
    records = [entry.record for entry in entries]
    for record in records:
        if not (record.on_disk and os.path.isfile(record.path)):
            cause = "the file no longer exists" if record.on_disk else "it was added without a file"
            raise _build_missing_file_error(record.path, cause)
    remaining = {(entry.record.path, entry.record.frame or 0): entry for entry in entries}
    if len(remaining) < len(entries):
        raise ViswordError("a replaced file and its successor are both in the results; run ingest first")
    errors: dict[str, str] = {}
    tasks = map(Task, dict.fromkeys(record.path for record in records))
    with contextlib.closing(pool.extract_entries(tasks, recipe)) as results:
        for result in results:
            if isinstance(result, Entry):
                if stored := remaining.pop((result.record.path, result.record.frame or 0), None):
                    _check_same_image(stored, result)
                    yield Entry(stored.record, result.description, stored.provenance)
            elif result.error:
                errors[result.task.path] = result.error
    for path, _ in remaining:
        raise _build_missing_file_error(path, errors.get(path, "it has fewer frames than when indexed"))


def _check_same_image(stored: Entry, extracted: Entry) -> None:
    digest = stored.provenance.digest
    is_same = digest == extracted.provenance.digest if digest else has_same_picture(stored, extracted)
    if not is_same or (stored.record.size, stored.record.tile) != (extracted.record.size, extracted.record.tile):
        raise ViswordError(
            f"{stored.record.path} has changed since it was indexed, so its labels may not apply. "
            "Nothing was changed; run ingest first"
        )


def _build_missing_file_error(path: str, cause: str) -> ViswordError:
    return ViswordError(
        f"{path}: {cause}. This rebuild needs every file, so nothing was changed; "
        "restore the file, or delete it from the collection"
    )
