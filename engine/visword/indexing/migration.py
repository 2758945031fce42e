"""Migration of a collection or a backup from format 1. It needs no image file, and keeps every id."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from more_itertools import chunked

from visword.errors import UnavailableError
from visword.features.description import Entry
from visword.images.formats import SUPPORTED_SUFFIXES
from visword.indexing.frame_writing import create_placeholder
from visword.indexing.rebuild import stream_entries
from visword.metadata.format_1 import HEADER_FIELDS, assign_origins, find_row_values
from visword.metadata.groups import GroupHasher
from visword.metadata.identifiers import compute_image_id
from visword.metadata.provenance import GROUP, LABEL, FileStatus, Values, derive_record_values, get_record_values
from visword.metadata.record import Record
from visword.metadata.settings import FORMAT_VERSION, Settings
from visword.solr import documents
from visword.solr.alias import Alias
from visword.solr.client import Document
from visword.solr.errors import SolrError
from visword.solr.index import Index
from visword.solr.queries import IDS_PER_FILTER, STORED_IMAGES, build_id_filter

_ENTRY_FIELDS = "id,record,features,icon,thumbnail"
_NON_DICOM_SUFFIXES = SUPPORTED_SUFFIXES - {".dcm", ".dicom", ".ima"}
_MAX_COLUMN_GUESSES = 3

logger = logging.getLogger(__name__)


@dataclass
class _MultiFrameFile:
    sample: Document
    image_count: int = 0
    frame_count: int = 0
    has_anchor: bool = False
    value_counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by name and JSON


class RecordMigrator:
    """Converts the documents of a collection with `settings`, after a first pass over all `stored` ones.

    Groups are stretched in that pass, and `cache_directory` keeps them for a later attempt.
    """

    def __init__(self, settings: Settings, stored: Iterable[Document], cache_directory: Path) -> None:
        self.hasher = GroupHasher(settings.group_hmac_key, cache_directory)
        self.ids: list[str] = []
        self._files: dict[str, _MultiFrameFile] = {}
        column_lists: set[tuple[str, ...]] = set()
        candidates: dict[str, tuple[Record, int]] = {}
        for document in stored:
            record, (_, row_fingerprint, _) = (
                documents.parse_record(document),
                documents.parse_format_1_stamps(document),
            )
            self.ids.append(record.id)
            if row_fingerprint:
                column_lists.add(tuple(name for name in record.fields if name not in HEADER_FIELDS))
            if record.frame is not None:
                self._count_frame(record, document)
            if record.group and self._may_have_patient_group(record):
                candidates[record.group] = record, row_fingerprint
        self._column_lists = sorted(column_lists, key=lambda names: (-len(names), names))[:_MAX_COLUMN_GUESSES]
        self._patient_groups = {
            group
            for group, (record, row_fingerprint) in candidates.items()
            if not find_row_values(record, row_fingerprint, self._column_lists).get(GROUP)
        }
        self.hasher.preload_digests(self._patient_groups)

    def migrate_document(self, document: Document) -> Entry:
        """Return the entry of the format 1 `document`."""
        entry = documents.parse_entry(document)
        record, provenance = entry.record, entry.provenance
        fingerprint, row_fingerprint, image_count = documents.parse_format_1_stamps(document)
        file = self._files.get(record.path)
        file_values = _find_common_values(file) if file else get_record_values(record)
        file_record = _replace_values(record, file_values)
        row = find_row_values(file_record, row_fingerprint, self._column_lists)
        has_header_group = file_record.group == self._compute_file_group(record) or (
            file_record.group in self._patient_groups and self._may_have_patient_group(file_record)
        )
        record.group = self._migrate_group(record.group)
        if group := self._migrate_group(file_record.group):
            file_values[GROUP] = group
        header_group = group if group and has_header_group else ""
        provenance.file_id = compute_image_id(record.path)
        assign_origins(provenance, record, row_fingerprint, row, file_values, header_group)
        derive_record_values(record, provenance)
        if record.id == provenance.file_id:
            image_count = image_count if fingerprint or not file else file.image_count
            frame_count = file.frame_count if file else 0
            provenance.file = FileStatus(fingerprint, 0, "", image_count, frame_count, header_group)
        return entry

    def create_placeholders(self) -> Iterator[Entry]:
        """Yield an anchor for each file whose first frame had been deleted."""
        for file in self._files.values():
            if not file.has_anchor:
                yield create_placeholder(self.migrate_document(file.sample))

    def _count_frame(self, record: Record, document: Document) -> None:
        file = self._files.setdefault(record.path, _MultiFrameFile({"record": document["record"]}))
        file.image_count += 1
        file.frame_count = max(file.frame_count, (record.frame or 0) + 1)
        file.has_anchor |= not record.frame
        file.value_counts.update((name, json.dumps(value)) for name, value in get_record_values(record).items())

    def _compute_file_group(self, record: Record) -> str:
        return self.hasher.compute_digest(f"file:{record.path}")

    def _may_have_patient_group(self, record: Record) -> bool:
        may_be_dicom = (
            "modality" in record.fields or os.path.splitext(record.path)[1].lower() not in _NON_DICOM_SUFFIXES
        )
        is_digest = re.fullmatch("[0-9a-f]{16}", record.group or "")
        return bool(may_be_dicom and is_digest and record.group != self._compute_file_group(record))

    def _migrate_group(self, group: str | None) -> str | None:
        return self.hasher.stretch_digest(group) if group and group in self._patient_groups else group


def migrate_collection(alias: Alias, source: Index, cache_directory: Path) -> None:
    """Copy `source` into a generation of the current format, and point `alias` at it. A killed run resumes.

    `cache_directory` is as for `RecordMigrator`.
    """
    logger.info('Migrating "%s" to format %d', alias.name, FORMAT_VERSION)
    generations, settings = alias.generations, source.settings
    try:
        with generations.build_migrated(source.generation, settings.shards, settings.replicas) as generation:
            # The vocabulary is the same, so the generation's id stays, and with it the annotator.
            changes = {"format_version": FORMAT_VERSION, "generation": generation}
            target = Index(alias.client, settings.model_copy(update=changes), source.vocabulary)
            migrator = RecordMigrator(settings, source.reader.scan_serialized_entries(fields="record"), cache_directory)
            _copy_documents(source, target, migrator)
            if generations.get_current() == source.generation:
                if not generations.is_read_only(source.generation):
                    raise UnavailableError(f'an earlier visword wrote to "{alias.name}" during its migration; retry')
                generations.publish(generation)
        generations.delete_stale_generations()
        migrator.hasher.delete_cache()
    except SolrError:
        if generations.get_current() == source.generation:  # or else another process has finished it
            raise


def _copy_documents(source: Index, target: Index, migrator: RecordMigrator) -> None:
    # No write replaces a document, which a user may have edited after another process finished the migration.
    target.writer.commit()
    copied_ids = target.reader.load_versions(query=STORED_IMAGES)
    for ids in chunked((image_id for image_id in migrator.ids if image_id not in copied_ids), IDS_PER_FILTER):
        stored = source.reader.scan_serialized_entries([build_id_filter(ids)], fields=_ENTRY_FIELDS)
        stream_entries(target, map(migrator.migrate_document, stored), keep_existing=True)
    stream_entries(target, migrator.create_placeholders(), keep_existing=True)
    target.writer.write_attachments(source.reader.load_attachments(), keep_existing=True)
    target.writer.write_settings()
    target.writer.commit()
    if missing_count := len(set(migrator.ids) - target.reader.load_versions(query=STORED_IMAGES).keys()):
        raise UnavailableError(f"the migration did not copy {missing_count} images. Nothing is lost; retry")


def _find_common_values(file: _MultiFrameFile) -> Values:
    return {name: json.loads(text) for (name, text), count in file.value_counts.items() if 2 * count > file.image_count}


def _replace_values(record: Record, values: Values) -> Record:
    fields = {name: value for name, value in values.items() if name not in (LABEL, GROUP)}
    return replace(record, labels=values.get(LABEL, []), group=values.get(GROUP), fields=fields)  # type: ignore[arg-type]
