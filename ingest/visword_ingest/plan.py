"""The options and the plan of an ingestion job."""

from dataclasses import dataclass, field

from visword.indexing.file_updates import FileUpdate
from visword.metadata.groups import GroupHasher
from visword.metadata.history import Change
from visword.metadata.identifiers import compute_image_id
from visword.metadata.settings import Settings
from visword.solr.documents import StoredFile
from visword_ingest.manifest.exports import ExportedRow
from visword_ingest.manifest.file_rows import FileRows
from visword_ingest.report import Report


@dataclass(frozen=True)
class JobOptions:
    """The arguments of `ingest` with these names. `has_sources` is false if the manifest alone names the files."""

    part: tuple[int, int]
    skip_similar: bool
    sync: bool
    force: bool
    readmit: bool
    has_sources: bool

    def is_in_partition(self, path: str) -> bool:
        """Return whether this job handles the file at `path`."""
        number, count = self.part
        return count == 1 or int(compute_image_id(path), 16) % count == number - 1


@dataclass
class Plan:
    """The work of one job.

    Attributes:
        report: What is known before anything is written.
        settings: Those of the collection, which may not exist yet.
        hasher: The digests of its groups.
        change: The job's entry in the history.
        options: The job's arguments.
        has_erased_files: Whether the collection refuses some files.
        matched_files: The stored files of the sources, by their present path.
        updates: The files that are new, or whose content, path or rows have changed.
        gone_files: The stored files that were replaced, or with `sync` deleted.
        file_rows: The manifest's rows, by path.
        unlisted_rows: Stored files outside the sources whose rows have changed, with those rows, by id.
        exported_rows: The rows of an export.
        withheld_ids: The images that are out of the results although their file has them, with its id.
    """

    report: Report
    settings: Settings
    hasher: GroupHasher
    change: Change
    options: JobOptions
    has_erased_files: bool = False
    matched_files: dict[str, StoredFile] = field(default_factory=dict)
    updates: list[FileUpdate] = field(default_factory=list)
    gone_files: list[StoredFile] = field(default_factory=list)
    file_rows: dict[str, FileRows] = field(default_factory=dict)
    unlisted_rows: dict[str, tuple[StoredFile, FileRows]] = field(default_factory=dict)
    exported_rows: list[ExportedRow] = field(default_factory=list)
    withheld_ids: dict[str, str] = field(default_factory=dict)
