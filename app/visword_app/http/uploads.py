"""Recent query uploads in memory, so that the page can refine a search without sending the file again."""

import secrets
import threading
from dataclasses import replace
from typing import NamedTuple

import cachetools

from visword.collection import Collection
from visword.errors import NotFoundError
from visword.features.description import Entry
from visword.metadata.record import Record
from visword.reports.preview import render_file_preview

UPLOAD_ID_PREFIX = "upload-"
MAX_UPLOADS = 100


class Upload(NamedTuple):
    """The upload's `record`, whose id is the upload's; its `entry` for queries; and its JPEG `preview`."""

    record: Record
    entry: Entry
    preview: bytes


class UploadCache:
    """The last `MAX_UPLOADS` uploads. One is valid only for the collection and the features that it was made for."""

    def __init__(self) -> None:
        self._uploads: cachetools.FIFOCache[tuple[str, ...], Upload] = cachetools.FIFOCache(MAX_UPLOADS)
        self._lock = threading.Lock()

    def add_upload(self, collection: Collection, data: bytes) -> Upload:
        """Extract the features of the file `data` for `collection`, and keep them under a new id."""
        entry = collection.describe(data)
        upload = Upload(
            replace(entry.record, id=UPLOAD_ID_PREFIX + secrets.token_hex(8)), entry, render_file_preview(data)
        )
        key = _build_key(collection, upload.record.id)
        with self._lock:
            self._uploads[key] = upload
        return upload

    def get_upload(self, collection: Collection, upload_id: str) -> Upload:
        """Return the upload `upload_id` for `collection`, or raise `NotFoundError`."""
        key = _build_key(collection, upload_id)
        with self._lock:
            upload = self._uploads.get(key)
        if not upload:
            raise NotFoundError(f'the upload "{upload_id[:100]}" has expired; send the image again')
        return upload


def _build_key(collection: Collection, upload_id: str) -> tuple[str, ...]:
    return collection.name, collection.get_settings().get_feature_version(), upload_id
