"""The values that an ingestion job gives the images of one file."""

from collections.abc import Callable
from dataclasses import dataclass

from visword.features.description import Entry
from visword.images.pixels import Header
from visword.indexing.file_updates import set_header_values
from visword.metadata.groups import GroupHasher
from visword.metadata.history import Change
from visword.metadata.provenance import DIRECTORY_LAYER, LABEL
from visword_ingest.manifest.file_rows import FileRows


@dataclass(slots=True)
class Assignment:
    """What a job under `change` knows of a file. None leaves that origin's values as they are.

    Attributes:
        rows: Its manifest rows.
        header: Its DICOM header, for a file from format 1 that is not extracted again.
        derive_labels: Returns its directory's labels, given the stored ones or None.
    """

    change: Change
    rows: FileRows | None = None
    header: Header | None = None
    derive_labels: Callable[[list[str] | None], list[str]] | None = None

    def __call__(self, entry: Entry, hasher: GroupHasher) -> None:
        """Assign the values to `entry`, with groups from `hasher`."""
        provenance = entry.provenance
        if self.header and not provenance.digest:
            set_header_values(entry, dict(self.header.fields), self.header.subject, hasher)
        if self.derive_labels:
            labels = self.derive_labels(provenance.get_value(DIRECTORY_LAYER, LABEL))  # type: ignore[arg-type]
            provenance.set_value(DIRECTORY_LAYER, LABEL, labels or None)
        if self.rows:
            self.rows.apply(entry, hasher, self.change)
