"""Typed reads by id, and scans in id order, which is effectively random."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from more_itertools import always_iterable

from visword.errors import UnavailableError
from visword.features.description import Description, Entry
from visword.metadata.labels import LabeledDataset, binarize_labels, encode_groups
from visword.metadata.record import Record
from visword.overlays.text import redact_thumbnail
from visword.solr import documents
from visword.solr.client import Document
from visword.solr.document_store import DocumentStore
from visword.solr.documents import ENTRY_FIELDS, METADATA_FIELDS, PREVIEW_FIELDS, Attachment, StoredFile, read_blob
from visword.solr.indexed_fields import get_value_field
from visword.solr.queries import ALL_IMAGES, ANCHORS, LABELED, build_has_field_filter

MAX_TRAINING_IMAGES = 20_000  # a random sample of this size fits as well as a larger one
_MAX_ATTACHMENTS = 100
# Documents per page, by the size of the fields read.
_ENTRY_PAGE_SIZE = 256
_RECORD_PAGE_SIZE = 5000
_KEY_PAGE_SIZE = 25_000
_PATH_ORDER = "location asc,number_frame asc,id asc"


class FieldValues(NamedTuple):
    """An image's values in one field."""

    id: str
    group: str | None
    values: list[str]


class IndexReader:
    """A `fetch_*` method returns those of its `ids` that exist, by id. A `scan_*` method yields all matching images.

    Removed images are left out, unless a parameter `query` selects them.
    """

    def __init__(self, store: DocumentStore) -> None:
        self._store = store

    def fetch_records(self, ids: Sequence[str]) -> dict[str, Record]:
        """Return the records of `ids`."""
        fetched = self._store.fetch_documents(ids, "id,record")
        return {image_id: documents.parse_record(document) for image_id, document in fetched.items()}

    def fetch_entries(self, ids: Sequence[str], *, features_only: bool = False) -> dict[str, Entry]:
        """Return the entries of `ids` without provenance, and with `features_only` without icon and thumbnail."""
        fetched = self._store.fetch_documents(ids, "id,record,features" + ("" if features_only else ",icon,thumbnail"))
        return {image_id: documents.parse_entry(document) for image_id, document in fetched.items()}

    def fetch_previews(self, ids: Sequence[str]) -> dict[str, Entry]:
        """Return the entries of `ids` without their features."""
        fetched = self._store.fetch_documents(ids, PREVIEW_FIELDS)
        return {image_id: documents.parse_entry(document) for image_id, document in fetched.items()}

    def fetch_latest_metadata(self, ids: Sequence[str]) -> dict[str, Document]:
        """Return the `METADATA_FIELDS` and versions of `ids`, including removed images and uncommitted writes."""
        found = self._store.fetch_latest_documents(ids, f"{METADATA_FIELDS},_version_")
        return {document["id"]: document for document in found}

    def fetch_latest_descriptions(self, ids: Sequence[str]) -> dict[str, Description]:
        """Return the descriptions of `ids`, including those of removed images and uncommitted writes."""
        found = self._store.fetch_latest_documents(ids, "id,features,icon,thumbnail")
        return {document["id"]: documents.parse_description(document) for document in found}

    def find_first_ids(self, filters: Sequence[str], count: int, query: str = ALL_IMAGES) -> list[str]:
        """Return the ids of the first `count` matches of `query` and `filters`, by path and frame."""
        return [found["id"] for found in self._store.find_documents(query, "id", count, filters, sort=_PATH_ORDER)]

    def fetch_thumbnails(self, ids: Sequence[str]) -> dict[str, bytes]:
        """Return the JPEG thumbnails of `ids` for display, with b"" for an image that has none."""
        fetched = self._store.fetch_documents(ids, "id,thumbnail")
        return {image_id: redact_thumbnail(read_blob(document, "thumbnail")) for image_id, document in fetched.items()}

    def load_entries(self, ids: Sequence[str]) -> list[Entry]:
        """Return the entries of `ids` in order. If one is missing, raise `UnavailableError`."""
        entries = self.fetch_entries(ids)
        if missing_count := len(set(ids)) - len(entries):
            raise UnavailableError(f"{missing_count} images were deleted during the request; retry")
        return [entries[image_id] for image_id in ids]

    def load_attachments(self) -> list[Attachment]:
        """Return all attachments."""
        found = self._store.find_documents("kind:note", "id,record,arrays", _MAX_ATTACHMENTS)
        return list(map(documents.parse_attachment, found))

    def load_attachment(self, attachment_id: str) -> Attachment | None:
        """Return the attachment `attachment_id`, if it exists."""
        found = self._store.fetch_latest_documents([attachment_id], "id,record,arrays")
        return documents.parse_attachment(found[0]) if found else None

    def load_labeled_dataset(self, filters: Sequence[str] = ()) -> LabeledDataset:
        """Return up to `MAX_TRAINING_IMAGES` labeled images that match `filters`."""
        scan = self._store.scan_images("id,signature,label,group", [LABELED, *filters], _RECORD_PAGE_SIZE)
        found = list(itertools.islice(scan, MAX_TRAINING_IMAGES))
        return LabeledDataset(
            [document["id"] for document in found],
            [read_blob(document, "signature") for document in found],
            *binarize_labels([document["label"] for document in found]),
            encode_groups((document["id"], document.get("group")) for document in found),
        )

    def load_versions(self, filters: Sequence[str] = (), query: str = ALL_IMAGES) -> dict[str, int]:
        """Return the version of every match of `query` and `filters`, by id."""
        scan = self._store.scan_images("id,_version_", filters, _KEY_PAGE_SIZE, query)
        return {document["id"]: document["_version_"] for document in scan}

    def load_files(self, filters: Sequence[str] = ()) -> list[StoredFile]:
        """Return the files whose anchors match `filters`, including missing and deleted ones."""
        scan = self._store.scan_images("id,stamps", filters, _KEY_PAGE_SIZE, ANCHORS)
        return list(map(documents.parse_stored_file, scan))

    def scan_records(self, filters: Sequence[str] = ()) -> Iterator[Record]:
        """Yield the records that match `filters`."""
        return map(documents.parse_record, self._store.scan_images("record", filters, _RECORD_PAGE_SIZE))

    def scan_records_by_path(self, filters: Sequence[str] = ()) -> Iterator[Record]:
        """Yield the records that match `filters`, in the order of their paths and frames."""
        for page in self._store.scan_pages(ALL_IMAGES, "record", filters, _KEY_PAGE_SIZE, _PATH_ORDER):
            yield from map(documents.parse_record, page["docs"])

    def scan_metadata(self, filters: Sequence[str] = (), query: str = ALL_IMAGES) -> Iterator[Entry]:
        """Yield the entries that match `query` and `filters`, with empty descriptions."""
        return map(documents.parse_entry, self._store.scan_images(METADATA_FIELDS, filters, _RECORD_PAGE_SIZE, query))

    def scan_entries(self, filters: Sequence[str] = (), query: str = ALL_IMAGES) -> Iterator[Entry]:
        """Yield the entries that match `query` and `filters`."""
        return map(documents.parse_entry, self.scan_serialized_entries(filters, query))

    def scan_serialized_entries(
        self, filters: Sequence[str] = (), query: str = ALL_IMAGES, fields: str = ENTRY_FIELDS
    ) -> Iterator[Document]:
        """Yield the `fields` of the matches of `query` and `filters`, in the form that `parse_entry` takes."""
        page_size = _ENTRY_PAGE_SIZE if "features" in fields else _RECORD_PAGE_SIZE
        return self._store.scan_images(fields, filters, page_size, query)

    def scan_signatures(self, filters: Sequence[str] = ()) -> Iterator[tuple[str, bytes]]:
        """Yield (id, signature) of the images that match `filters`."""
        for document in self._store.scan_images("id,signature", filters, _RECORD_PAGE_SIZE):
            yield document["id"], read_blob(document, "signature")

    def scan_icons(self) -> Iterator[tuple[str, bytes]]:
        """Yield (id, icon) of every image."""
        for document in self._store.scan_images("id,icon", (), _RECORD_PAGE_SIZE):
            yield document["id"], read_blob(document, "icon")

    def scan_field_values(self, name: str) -> Iterator[FieldValues]:
        """Yield the values of the images that have the field `name`."""
        field = get_value_field(name)
        for document in self._store.scan_images(f"id,group,{field}", [build_has_field_filter(name)], _KEY_PAGE_SIZE):
            yield FieldValues(document["id"], document.get("group"), list(always_iterable(document[field])))
