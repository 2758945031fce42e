"""The result of an ingestion job."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import PlainSerializer

from visword.reports.csv_export import encode_csv
from visword.runtime.json_model import JsonModel, json_key
from visword_ingest.manifest.matching import UnmatchedRow
from visword_ingest.sources import Failure

_Failure = Annotated[Failure, PlainSerializer(lambda failure: {"path": failure.path, "reason": failure.reason})]
_UnmatchedRow = Annotated[
    UnmatchedRow, PlainSerializer(lambda row: {"line": row.line, "path": row.path, "reason": row.reason})
]


@dataclass
class Report(JsonModel):
    """What a job did. A video counts once per frame.

    Attributes:
        added: Images that were new, or have returned.
        updated: Images whose file or values had changed.
        moved: Images whose file has a new path.
        unchanged: Images that needed nothing.
        removed: Images whose file or frame no longer exists, or shows another picture.
        manual_values: Manual values that a changed cell replaced or set, or that left the results with their image.
        left_out: Deleted images and erased files that the sources still hold.
        skipped: Files and directories that are not read, such as documents, hidden files and slide labels.
        skipped_files: (path, reason) of those.
        damaged: (path, description) of the files that were indexed without some frames.
        failed: (path, reason) of the files that could not be read.
        rows_without_file: (line, path, reason) of the manifest rows that match no file.
        files_without_row: Paths that the manifest does not name.
        notes: How the manifest was read, where that may be unexpected.
    """

    added: Annotated[int, json_key("added")] = 0
    updated: Annotated[int, json_key("updated")] = 0
    moved: Annotated[int, json_key("moved")] = 0
    unchanged: Annotated[int, json_key("unchanged")] = 0
    removed: Annotated[int, json_key("removed")] = 0
    manual_values: Annotated[int, json_key("manual_values")] = 0
    left_out: Annotated[int, json_key("left_out")] = 0
    skipped: Annotated[int, json_key("skipped")] = 0
    skipped_files: Annotated[list[_Failure], json_key("skipped_files")] = field(default_factory=list)
    damaged: Annotated[list[_Failure], json_key("damaged")] = field(default_factory=list)
    failed: Annotated[list[_Failure], json_key("failed")] = field(default_factory=list)
    rows_without_file: Annotated[list[_UnmatchedRow], json_key("rows_without_file")] = field(default_factory=list)
    files_without_row: Annotated[list[str], json_key("files_without_row")] = field(default_factory=list)
    notes: Annotated[list[str], json_key("notes")] = field(default_factory=list)

    def to_csv(self) -> bytes:
        """Return the failed, damaged and skipped files, and the unmatched rows and files, as CSV."""
        return encode_csv(
            [
                ("path", "problem", "reason"),
                *((path, "refused", reason) for path, reason in self.failed),
                *((path, "damaged", reason) for path, reason in self.damaged),
                *((path, "skipped", reason) for path, reason in self.skipped_files),
                *((row.path, "row without file", f"line {row.line}: {row.reason}") for row in self.rows_without_file),
                *((path, "file without row", "") for path in self.files_without_row),
                *(("", "note", note) for note in self.notes),
            ]
        )
