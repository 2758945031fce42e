"""Planning which manifest rows a job applies to which files."""

from collections.abc import Callable, Iterable

from visword.errors import InputError
from visword.images.pixels import Header
from visword.indexing.identity import FileMatcher, is_missing
from visword.metadata.groups import GroupHasher
from visword_ingest.manifest.parsing import Manifest
from visword_ingest.manifest.row_index import RowIndex
from visword_ingest.plan import Plan
from visword_ingest.sources import Listing

HeaderReader = Callable[[str], Header | None]


def plan_rows(
    plan: Plan,
    manifest: Manifest,
    listing: Listing,
    matcher: FileMatcher,
    read_header: HeaderReader,
    paths: Iterable[str],
) -> None:
    """Add the rows of `manifest` to `plan`, for the files of `listing` as `matcher` has identified them.

    `read_header` gives a file's patient. Files without a row are reported if they are among this job's `paths`.
    """
    is_export = bool(manifest.exported_rows)  # which says nothing of the files that it does not name
    plan.exported_rows = manifest.exported_rows if plan.options.part[0] == 1 else []
    if is_export and not manifest.rows:
        return
    index = RowIndex(manifest, listing, plan.hasher, {stored.path for stored in matcher.stored_files})
    groups = _read_groups(matcher, plan.hasher, read_header) if index.has_patient_rows else {}
    unnamed_paths = set()
    for path in listing.files:
        stored = matcher.matches.get(path)
        rows = index.find_rows(path, groups.get(path, ""), stored.status.row_keys if stored else ())
        if rows.rows or (stored and manifest.source in stored.status.manifests and not is_export):
            plan.file_rows[path] = rows
        if not (rows.rows or is_export):
            unnamed_paths.add(path)
    plan.report.files_without_row = [path for path in paths if path in unnamed_paths]
    _plan_unlisted_files(plan, index, matcher)
    plan.report.rows_without_file = index.list_unmatched_rows()
    if not (index.has_any_match() or is_export):
        example = f', such as "{manifest.rows[0].path}"' if manifest.rows and manifest.rows[0].path else ""
        raise InputError(
            f"{manifest.path}: no row names an image of the sources{example}; "
            "write paths relative to the manifest's directory"
        )
    if replaced_count := sum(stored.path in plan.file_rows for stored in matcher.list_replaced()):
        plan.report.notes.append(
            f"{replaced_count:,} files now hold another picture; check that their rows still apply"
        )


def _read_groups(matcher: FileMatcher, hasher: GroupHasher, read_header: HeaderReader) -> dict[str, str]:
    """Return the group that the header of each source file gives. Unchanged files are not opened."""
    groups = {
        path: stored.status.subject
        for path, stored in matcher.matches.items()
        if stored.status.digest and path not in matcher.frame_matches
    }
    headers = {path: read_header(path) for path in matcher.files if path not in groups}
    subjects = {path: header.subject for path, header in headers.items() if header}
    hasher.preload_groups(subjects.values())
    return groups | {path: hasher.compute_group(subject) for path, subject in subjects.items()}


def _plan_unlisted_files(plan: Plan, index: RowIndex, matcher: FileMatcher) -> None:
    """Apply the rows for stored files that the sources do not hold: a patient's, and those of a missing file."""
    # Without sources, a removed row removes its file from the listing. A manifest of only new files is a new batch.
    is_edited = any(index.manifest.source in stored.status.manifests for stored in matcher.matches.values())
    removes_rows = is_edited and not plan.options.has_sources and not index.manifest.exported_rows
    for stored in matcher.unmatched_stored.values():
        status = stored.status
        rows = index.find_unlisted_rows("" if is_missing(stored) else status.subject, status.row_keys)
        if (
            (rows.rows or removes_rows)
            and plan.options.is_in_partition(stored.path)
            and rows.differs_from(status, plan.hasher)
        ):
            plan.unlisted_rows[stored.id] = stored, rows
