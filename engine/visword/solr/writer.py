"""Typed writes to one generation."""

from collections.abc import Iterable, Mapping, Sequence

from visword.features.description import Entry
from visword.metadata.record import Record
from visword.metadata.settings import Settings
from visword.solr import documents, indexed_fields
from visword.solr.client import Document
from visword.solr.document_store import MUST_NOT_EXIST, DocumentStore
from visword.solr.documents import SETTINGS_ID, Attachment
from visword.vocabulary.serialization import serialize_vocabulary
from visword.vocabulary.vocabulary import Vocabulary

WRITE_BATCH_SIZE = 256


class IndexWriter:
    """Writes to `store`, the generation of `settings` and `vocabulary`. They are searchable after `commit`."""

    def __init__(self, store: DocumentStore, settings: Settings, vocabulary: Vocabulary) -> None:
        self._store = store
        self._settings = settings
        self._vocabulary = vocabulary

    def write_entries(self, entries: Sequence[Entry], stored: Mapping[str, Document] | None = None) -> None:
        """Add or replace `entries`.

        `stored` is a result of `fetch_latest_metadata`. If an image has changed since, raise `VersionConflictError`.
        """
        batch = self.build_documents(entries)
        for document in batch if stored is not None else ():
            document["_version_"] = (stored or {}).get(document["id"], {}).get("_version_", MUST_NOT_EXIST)
        self.write_documents(batch)

    def write_metadata(self, changes: Sequence[tuple[Record, Entry]], stored: Mapping[str, Document]) -> None:
        """Write the records and provenances of `changes`, pairs of an old record and an entry, where they differ.

        `stored` is as for `write_entries`, which an image that returns to the results needs, since it has no words.
        """
        updates = []
        for old_record, entry in changes:
            old, fields = stored[entry.record.id], documents.serialize_metadata(entry)
            if not fields.items() <= old.items():
                fields |= indexed_fields.build_changed_fields(old_record, entry.record, entry.provenance)
                updates.append((fields.pop("id"), old["_version_"], fields))
        if updates:
            self._store.update_documents(updates)

    def build_documents(self, entries: Sequence[Entry]) -> list[Document]:
        """Compute the words of `entries`, for `write_documents`. This is the CPU-bound half of `write_entries`."""
        return indexed_fields.build_documents(entries, self._vocabulary)

    def write_documents(self, batch: list[Document], *, keep_existing: bool = False) -> None:
        """Send `batch`, a result of `build_documents`. With `keep_existing`, it replaces no document."""
        self._store.add_documents(batch, keep_existing=keep_existing)

    def write_settings(self) -> None:
        """Store the settings and the vocabulary, unless another job has stored its own."""
        document = {
            "id": SETTINGS_ID,
            "kind": "meta",
            "record": self._settings.model_dump_json(),
            "arrays": documents.encode_blob(serialize_vocabulary(self._vocabulary)),
        }
        self._store.add_documents([document], keep_existing=True)

    def write_attachments(self, attachments: Iterable[Attachment], *, keep_existing: bool = False) -> None:
        """Add `attachments`, in place of existing ones unless `keep_existing` is set."""
        if batch := [documents.serialize_attachment(attachment) | {"kind": "note"} for attachment in attachments]:
            self._store.add_documents(batch, keep_existing=keep_existing)

    def delete_attachment(self, attachment_id: str) -> None:
        """Delete the attachment `attachment_id`, if it exists."""
        self._store.delete_documents([attachment_id])

    def commit(self) -> None:
        """Make all writes durable and searchable."""
        self._store.commit()
