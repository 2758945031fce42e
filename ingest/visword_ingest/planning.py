"""Planning an ingestion job. Only new and changed files are opened."""

import functools
import os
from collections.abc import Callable

from visword.features.description import Entry
from visword.images.content import SKIP_SIMILAR_FLAG, SourceFile
from visword.images.decoding import read_header
from visword.indexing.file_updates import FileUpdate, allocate_file_id
from visword.indexing.identity import FileMatcher, Prober, has_same_status, is_missing, is_stale
from visword.indexing.writer import CollectionWriter
from visword.metadata.groups import GroupHasher
from visword.metadata.history import create_change
from visword.metadata.provenance import DELETIONS, Removal
from visword.metadata.settings import Settings
from visword.solr.documents import StoredFile
from visword_ingest.assignment import Assignment
from visword_ingest.directory_labels import DirectoryLabeler
from visword_ingest.manifest.parsing import Manifest
from visword_ingest.plan import JobOptions, Plan
from visword_ingest.report import Report
from visword_ingest.row_planning import plan_rows
from visword_ingest.sources import Listing
from visword_ingest.sync import find_deleted_files


class Planner:
    """Compares `listing` and `manifest` with the collection of `writer`, which has `settings`, under `options`."""

    def __init__(
        self,
        writer: CollectionWriter,
        settings: Settings,
        hasher: GroupHasher,
        listing: Listing,
        manifest: Manifest | None,
        options: JobOptions,
    ) -> None:
        self._writer, self._listing, self._manifest, self._options = writer, listing, manifest, options
        failures = [failure for failure in listing.failures if options.is_in_partition(failure.path)]
        report = Report(skipped_files=list(listing.skipped), failed=failures, notes=manifest.notes if manifest else [])
        self._plan = Plan(report, settings, hasher, create_change("ingest"), options)
        self._labeler = DirectoryLabeler(listing)
        self._use_directory_labels = not (manifest and manifest.has_labels)
        self._read_header = functools.cache(read_header)
        self._stored_files = writer.load_files() if settings.generation else []
        self._matcher = FileMatcher(writer.alias, listing.files, self._stored_files)
        self._verified_paths: set[str] = set()
        self._used_ids = {stored.id for stored in self._stored_files}
        self._withheld: list[Entry] = writer.load_withheld_entries() if settings.generation else []
        self._pending_ids = {
            entry.provenance.file_id
            for entry in self._withheld
            if Removal.NO_FEATURES in entry.provenance.removals
            and (options.readmit or not entry.provenance.removals & DELETIONS)
        }

    def create_plan(self, probe: Prober) -> Plan:
        """Return the plan. `probe` decodes the files that are new at a known path, or that an earlier decoder read."""
        plan, matcher, options = self._plan, self._matcher, self._options
        matcher.match_by_content()
        paths = self._leave_out_erased(list(filter(options.is_in_partition, self._listing.files)))
        matcher.match_by_picture([path for path in paths if self._needs_extraction(path)], probe)
        stale_paths = [
            path
            for path in paths
            if (stored := matcher.matches.get(path))
            and is_stale(stored)
            and path not in matcher.frame_matches
            and not self._needs_extraction(path)
        ]
        self._verified_paths = matcher.check_stale_files(stale_paths, probe)
        plan.matched_files = {path: matcher.matches[path] for path in paths if path in matcher.matches}
        plan.gone_files = [stored for stored in matcher.list_replaced() if options.is_in_partition(stored.path)]
        if options.sync:
            replaced_ids = {stored.id for stored in plan.gone_files}
            unlisted = [stored for stored in matcher.unmatched_stored.values() if stored.id not in replaced_ids]
            deleted = find_deleted_files(unlisted, self._listing.roots, matcher.matches.values(), force=options.force)
            plan.gone_files += [stored for stored in deleted if options.is_in_partition(stored.path)]
        if not options.readmit:
            deleted_entries = (entry for entry in self._withheld if entry.provenance.removals & DELETIONS)
            plan.withheld_ids = {entry.record.id: entry.provenance.file_id for entry in deleted_entries}
        if self._manifest:
            plan_rows(plan, self._manifest, self._listing, matcher, self._read_header, paths)
        readmitted_ids = {entry.provenance.file_id for entry in self._withheld if options.readmit}
        for path in paths:
            if update := self._plan_file(self._listing.files[path], readmitted_ids):
                plan.updates.append(update)
        return plan

    def _leave_out_erased(self, paths: list[str]) -> list[str]:
        plan, matcher = self._plan, self._matcher
        erased_keys = self._writer.load_erased_keys() if plan.settings.generation and not self._options.readmit else ()
        plan.has_erased_files = bool(erased_keys)
        if not erased_keys:
            return paths
        kept = [path for path in paths if path in matcher.matches or matcher.get_digest(path) not in erased_keys]
        plan.report.left_out += len(paths) - len(kept)
        return kept

    def _needs_extraction(self, path: str) -> bool:
        matcher = self._matcher
        if not (stored := matcher.matches.get(path)):
            return True
        status, frame_match = stored.status, matcher.frame_matches.get(path)
        lacks_frames = status.fingerprint & SKIP_SIMILAR_FLAG and not self._options.skip_similar
        lacks_features = stored.id in self._pending_ids or (
            is_missing(stored) and Removal.NO_FEATURES in stored.removals
        )
        if not status.fingerprint or lacks_frames or lacks_features:
            return True
        is_recognized_move = frame_match and frame_match.is_equivalent and not status.digest and stored.path != path
        return bool(frame_match) and not is_recognized_move

    def _plan_file(self, file: SourceFile, readmitted_ids: set[str]) -> FileUpdate | None:
        plan, matcher, path = self._plan, self._matcher, file.path
        stored, rows = matcher.matches.get(path), plan.file_rows.get(path)
        assignment = Assignment(plan.change, rows)
        if not stored:
            if self._use_directory_labels:
                labels = self._labeler.get_labels(file)
                assignment.derive_labels = lambda _: labels
            digest = matcher.digests.get(path, "")
            self._used_ids.add(file_id := allocate_file_id(path, digest, self._used_ids))
            return FileUpdate(file, file_id, None, digest, assignment, readmit=self._options.readmit)
        is_unchanged = stored.path == path and has_same_status(stored, file) and not is_missing(stored)
        needs_extraction = self._needs_extraction(path)
        has_new_values = stored.id in readmitted_ids or (rows and rows.differs_from(stored.status, plan.hasher))
        if (
            is_unchanged
            and stored.status.digest
            and not (needs_extraction or has_new_values or path in self._verified_paths)
        ):
            return None
        if not stored.status.digest:  # from format 1, whose groups and directory labels followed other rules
            assignment.header = header = self._read_header(path)
            convert = self._labeler.convert_subdirectory
            assignment.derive_labels = lambda labels: convert(labels[0], header) if labels else []
        if stored.path != path:
            assignment.derive_labels = self._plan_moved_labels(file, stored)
        digest = stored.status.digest if is_unchanged and stored.status.digest else matcher.get_digest(path)
        frame_match = matcher.frame_matches.get(path) if needs_extraction else None
        if needs_extraction and not frame_match:  # the probe could not read it
            return FileUpdate(file, allocate_file_id(path, digest, self._used_ids), None, digest, assignment)
        is_verified = path in self._verified_paths or (path in matcher.frame_matches and not needs_extraction)
        return FileUpdate(
            file,
            stored.id,
            stored,
            digest,
            assignment,
            needs_extraction,
            frame_match,
            self._options.readmit,
            is_verified,
        )

    def _plan_moved_labels(self, file: SourceFile, stored: StoredFile) -> Callable[[list[str] | None], list[str]]:
        labels = self._labeler.get_labels(file)
        may_add = self._use_directory_labels and not stored.status.manifests

        def derive_labels(old_labels: list[str] | None) -> list[str]:
            if not old_labels:
                return labels if may_add else []
            # The source may now be the class's directory itself.
            is_same_directory = os.path.dirname(file.path).replace(os.sep, "/").endswith(f"/{old_labels[0]}")
            return old_labels if is_same_directory and not file.subdirectory else labels

        return derive_labels
