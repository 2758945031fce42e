"""Query images from files, directories and manifests, which are not added to a collection."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from visword.collection import Collection
from visword.errors import ImageError, InputError
from visword.features.description import Entry
from visword.metadata.groups import GroupHasher
from visword.runtime.concurrency import map_concurrently
from visword_ingest.sources import list_files

Result = TypeVar("Result")

logger = logging.getLogger(__name__)


def map_query_images(
    action: Callable[[str], Result], images: Sequence[str]
) -> Iterator[tuple[str, Result | ImageError]]:
    """Apply `action` concurrently to `images`, with each directory replaced by its files, and yield (image, result).

    The result for an image that cannot be read is its error.
    """
    names = []
    for image in images:
        if not os.path.isdir(image):
            names.append(image)
            continue
        listing = list_files(image)
        if not listing.files:
            raise InputError(f"no images in {image}; check the path")
        names += sorted(os.path.join(image, os.path.relpath(path, listing.roots[0])) for path in listing.files)
        yield from ((path, ImageError(path, reason)) for path, reason in listing.failures)

    def run_action(name: str) -> Result | ImageError:
        try:
            return action(name)
        except ImageError as error:
            return error

    yield from zip(names, map_concurrently(run_action, names), strict=True)


def load_query_entries(collection: Collection, source: str | os.PathLike[str]) -> list[Entry]:
    """Return the labeled images of the directory or manifest `source`, with the features and groups of `collection`."""
    from visword.indexing.file_updates import set_header_values
    from visword.metadata.history import create_change
    from visword.metadata.identifiers import compute_image_id
    from visword.metadata.provenance import DIRECTORY_LAYER, GROUP, HEADER_LAYER, LABEL, derive_record_values
    from visword_ingest.directory_labels import DirectoryLabeler
    from visword_ingest.manifest.matching import list_named_paths
    from visword_ingest.manifest.parsing import read_manifest
    from visword_ingest.manifest.row_index import RowIndex
    from visword_ingest.workers.pool import WorkerPool
    from visword_ingest.workers.worker import Task

    manifest = None if os.path.isdir(source) else read_manifest(source)
    listing = list_files(list_named_paths(manifest) if manifest else source)
    settings = collection.get_settings()
    hasher, labeler, change = GroupHasher(settings.group_hmac_key), DirectoryLabeler(listing), create_change("query")
    row_index = RowIndex(manifest, listing, hasher) if manifest else None
    collection.writer.pipelines.get_verified_pipeline(settings)
    stored_files = {stored.path: stored for stored in collection.writer.load_files() if stored.status.frame_count}
    entries = []
    with contextlib.closing(
        WorkerPool(collection.config).extract_entries(map(Task, listing.files), settings.recipe)
    ) as results:
        for result in results:
            if isinstance(result, Entry):
                record, provenance = result.record, result.provenance
                provenance.file_id = compute_image_id(record.path)
                if record.frame is not None and (stored := stored_files.get(record.path)):
                    provenance.set_value(HEADER_LAYER, GROUP, stored.status.subject or None)  # an indexed video
                set_header_values(result, dict(record.fields), result.subject, hasher)
                if row_index:
                    group = hasher.compute_group(result.subject) if result.subject else ""
                    row_index.find_rows(record.path, group, ()).apply(result, hasher, change)
                else:
                    provenance.set_value(DIRECTORY_LAYER, LABEL, labeler.get_labels(listing.files[record.path]))
                derive_record_values(record, provenance)
                entries.append(result)
            elif result.error:
                logger.warning("%s: %s", result.task.path, result.error)
    for row in row_index.list_unmatched_rows() if row_index else ():
        logger.warning("%s: %s", row.path, row.reason)
    if not entries:
        raise InputError(f"no query images in {source}; give a directory or a manifest")
    return sorted(entries, key=lambda entry: entry.record.id)
