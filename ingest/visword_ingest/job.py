"""An ingestion job: bring a collection up to date with directories and a manifest."""

import functools
import os
from collections.abc import Iterable

from more_itertools import always_iterable

from visword.collection import Collection
from visword.errors import InputError
from visword.metadata.groups import GroupHasher
from visword.runtime.defaults import DEFAULT_FRAME_TIMEOUT
from visword_ingest.execution import execute_plan
from visword_ingest.extraction import IngestProgress
from visword_ingest.manifest.cell_types import DateOrder
from visword_ingest.manifest.exports import ExportTarget
from visword_ingest.manifest.matching import list_named_paths
from visword_ingest.manifest.parsing import read_manifest
from visword_ingest.plan import JobOptions
from visword_ingest.planning import Planner
from visword_ingest.report import Report
from visword_ingest.sources import Sources, list_files, normalize_sources
from visword_ingest.workers.pool import WorkerPool


def ingest(
    collection: Collection,
    sources: Sources = (),
    *,
    manifest: str | os.PathLike[str] | None = None,
    dates: DateOrder | None = None,
    encoding: str | None = None,
    keep_columns: Iterable[str] | str = (),
    sync: bool = False,
    force: bool = False,
    readmit: bool = False,
    dry_run: bool = False,
    part: tuple[int, int] = (1, 1),
    skip_similar: bool = False,
    workers: int | None = None,
    timeout: float = DEFAULT_FRAME_TIMEOUT,
    progress: IngestProgress | None = None,
) -> Report:
    """Add new files to a collection, and update changed and moved ones. An interrupted job resumes when run again.

    Args:
        collection: The collection, which is created if necessary.
        sources: Directories and files. By default the files that the manifest names.
        manifest: A CSV, TSV, xlsx or Parquet file with a `path` column, and `label`, `group` or other columns.
        dates: `dmy` or `mdy`, for ambiguous dates in the manifest.
        encoding: The manifest's text encoding. By default it is detected.
        keep_columns: Columns of the manifest to store although they identify a patient.
        sync: Whether to remove the images whose files have been deleted from the sources.
        force: Whether `sync` proceeds even if a source looks unmounted.
        readmit: Whether to index files that were deleted or erased from the collection.
        dry_run: Whether to only report what would be done.
        part: (i, n) selects the i-th of n partitions of the files, counted from 1.
        skip_similar: Whether to leave out frames that repeat the previous one.
        workers: Number of worker processes. By default one per core.
        timeout: Seconds per frame, after which its file fails.
        progress: Called with the numbers of finished files, of all files, and of images so far.
    """
    if not 1 <= part[0] <= part[1]:
        raise InputError(f"part must be I/N with 1 <= I <= N, as in 1/3, 2/3 and 3/3; got {part[0]}/{part[1]}")
    pool = WorkerPool(collection.config, workers, timeout)
    paths = normalize_sources(sources)
    if not paths and not manifest:
        raise InputError("sources and manifest are both empty; name a directory, a file or a manifest to ingest")
    writer, settings, table = collection.writer, None, None
    if writer.alias.exists():
        writer.alias.prepare_writes()
        settings = writer.resolve_settings()  # rejects conflicting options
    if manifest:
        target = ExportTarget(settings.get_collection_tag(), writer.find_stored_ids) if settings else None
        kept = list(always_iterable(keep_columns))
        table = read_manifest(manifest, dates=dates, encoding=encoding, keep_columns=kept, target=target)
    listing = list_files(list_named_paths(table) if table and not paths else paths)
    if not (settings or listing.files or listing.failures):
        raise InputError(
            f"no images in {', '.join(listing.roots) or 'the given files'} ({len(listing.skipped)} other files); "
            "check the path"
        )
    settings = settings or writer.resolve_settings()
    hasher = GroupHasher(
        settings.group_hmac_key, collection.config.cache if settings.generation or not dry_run else None
    )
    options = JobOptions(part, skip_similar, sync, force, readmit, has_sources=bool(paths))
    probe = functools.partial(pool.probe_files, recipe=settings.recipe)
    plan = Planner(writer, settings, hasher, listing, table, options).create_plan(probe)
    execute_plan(writer, plan, pool, progress or (lambda *_: None), dry_run=dry_run)
    return plan.report
