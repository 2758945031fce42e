"""Execution of an ingestion plan, and the counts of its report."""

from collections import Counter

from visword.features.description import Entry
from visword.indexing.file_updates import FileUpdate, remove_files, remove_frames, update_files, update_stored_files
from visword.indexing.identity import has_same_status, is_missing
from visword.indexing.updates import Updater
from visword.indexing.writer import CollectionWriter
from visword.metadata.export_rows import apply_edited_cells
from visword.metadata.history import track_change
from visword.metadata.provenance import Scope
from visword_ingest.extraction import Extraction, IngestProgress
from visword_ingest.manifest.matching import UnmatchedRow
from visword_ingest.plan import Plan
from visword_ingest.workers.pool import WorkerPool


def execute_plan(
    writer: CollectionWriter, plan: Plan, pool: WorkerPool, progress: IngestProgress, *, dry_run: bool
) -> None:
    """Apply `plan` through `writer` with the workers of `pool`, completing its report and calling `progress`.

    With `dry_run`, only the report is completed. A new file then counts as one image.
    """
    updater = Updater(writer.alias, plan.change, dry_run)
    frame_counts = {path: stored.status.frame_count for path, stored in plan.matched_files.items()}
    try:
        _update_metadata(writer, updater, plan)
        if dry_run:
            for match in filter(None, (update.frame_match for update in plan.updates)):
                remove_frames(updater, match.current_ids.difference(match.ids.values()))
        elif any(update.needs_extraction for update in plan.updates):
            extraction = Extraction(writer, updater, plan)
            extraction.run(pool, progress)
            frame_counts |= extraction.frame_counts
    except KeyboardInterrupt:
        if writer.alias.exists():
            writer.commit()
        raise
    if not dry_run and writer.alias.exists():
        writer.commit_and_retrain()
    _count_images(plan, updater)
    _report_missing_frames(plan, frame_counts)
    for files in (plan.report.failed, plan.report.damaged, plan.report.skipped_files):
        files.sort()
    plan.report.skipped = len(plan.report.skipped_files)


def _update_metadata(writer: CollectionWriter, updater: Updater, plan: Plan) -> None:
    def apply_rows(entry: Entry) -> None:
        plan.unlisted_rows[entry.provenance.file_id][1].apply(entry, plan.hasher, plan.change)

    remove_files(updater, plan.gone_files)
    update_stored_files(updater, plan.updates, plan.hasher)
    update_files(updater, [stored for stored, _ in plan.unlisted_rows.values()], apply_rows)
    if plan.exported_rows:
        _apply_exported_rows(writer, updater, plan)


def _apply_exported_rows(writer: CollectionWriter, updater: Updater, plan: Plan) -> None:
    edited_ids = writer.load_export_edited_ids()  # their cells may have been changed back
    rows = {row.id: row for row in plan.exported_rows if row.id in edited_ids}
    rows |= {row.id: row for row in plan.exported_rows if row.cells}
    found_ids = set()

    def apply_row(entry: Entry) -> None:
        row, scope = rows[entry.record.id], Scope.FILE if entry.record.frame is None else Scope.FRAME
        with track_change(entry.provenance, plan.change):
            apply_edited_cells(entry.provenance, scope, row.source, row.cells)
        found_ids.add(row.id)

    updater.update_images(rows, apply_row)
    missing_rows = (row for row in rows.values() if row.id not in found_ids)
    plan.report.rows_without_file += [UnmatchedRow(row.line, row.path, "no such image") for row in missing_rows]


def _count_images(plan: Plan, updater: Updater) -> None:
    report, updates = plan.report, {update.file.path: update for update in plan.updates}
    changed_counts, withheld_counts = Counter(updater.changed_ids.values()), Counter(plan.withheld_ids.values())
    for path, stored in plan.matched_files.items():
        update, withheld_count = updates.get(path), withheld_counts[stored.id]
        image_count, changed_count = (
            max(0, stored.status.image_count - withheld_count),
            changed_counts.pop(stored.id, 0),
        )
        report.left_out += withheld_count
        if update and update.needs_extraction:
            continue
        if stored.path != path:
            report.moved += image_count
        elif is_missing(stored):
            report.added += image_count
        elif update and not has_same_status(stored, update.file):
            report.updated += image_count
        else:
            report.updated += changed_count
            report.unchanged += image_count - changed_count
    report.updated += changed_counts.total()
    if not plan.matched_files:
        report.unchanged += sum(row.id not in updater.changed_ids for row in plan.exported_rows)
    for update in filter(lambda update: update.needs_extraction, plan.updates):
        _count_extracted_images(plan, update, updater.dry_run)
    report.removed, report.manual_values = len(updater.removed_ids), sum(updater.manual_counts.values())


def _count_extracted_images(plan: Plan, update: FileUpdate, dry_run: bool) -> None:
    report, stored, match = plan.report, update.stored, update.frame_match
    if update.is_erased:
        report.left_out += 1
    elif not (stored and match):
        report.added += 1 if dry_run else len(update.image_ids)
    else:
        ids = set(match.ids.values() if dry_run else update.image_ids)
        kept_count = len(ids & match.current_ids)
        report.added += (match.frame_count if dry_run else len(ids)) - kept_count
        kept_count -= len(ids & plan.withheld_ids.keys())
        if stored.path != update.file.path:
            report.moved += kept_count
        elif is_missing(stored):
            report.added += kept_count
        else:
            report.updated += kept_count


def _report_missing_frames(plan: Plan, frame_counts: dict[str, int]) -> None:
    unmatched = plan.report.rows_without_file
    for path, frame_count in frame_counts.items():
        if frame_count and (file_rows := plan.file_rows.get(path)):
            reason = f"the file's last indexed frame is {frame_count - 1}"
            unmatched += [UnmatchedRow(row.line, row.path, reason) for row in file_rows.list_rows_beyond(frame_count)]
    unmatched.sort()
