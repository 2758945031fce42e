"""What the server keeps between requests, and the resolution of a request's names and ids."""

from typing import Annotated

from fastapi import Depends, Request, UploadFile

from visword.collection import Collection
from visword.features.description import Entry
from visword.images.isolation import DecoderPool
from visword.metadata.identifiers import ImageId
from visword.runtime.config import RuntimeConfig
from visword.solr.client import SolrClient
from visword_app.http.uploads import UPLOAD_ID_PREFIX, Upload, UploadCache


class ApplicationState:
    """One `Collection` per name under `client` and `config`, the recent uploads, and their decoders."""

    def __init__(self, client: SolrClient, config: RuntimeConfig) -> None:
        self.client = client
        self.config = config
        self.uploads = UploadCache()
        self.decoders = DecoderPool()
        self._collections: dict[str, Collection] = {}

    def get_collection(self, name: str) -> Collection:
        """Return the existing collection `name`."""
        if name not in self._collections:
            collection = Collection(name, solr=self.client, config=self.config)
            collection.get_settings()  # raises for an unknown name, which is then not cached
            self._collections.setdefault(name, collection)
        return self._collections[name]

    def read_upload(self, file: UploadFile) -> bytes:
        """Return the content of `file` in a form that the library decodes outside this process."""
        return self.decoders.wrap_file(file.file.read())

    def find_upload(self, collection: Collection, key: str) -> Upload | None:
        """Return the upload for `collection` if `key` is an upload's id, or else None."""
        return self.uploads.get_upload(collection, key) if key.startswith(UPLOAD_ID_PREFIX) else None

    def resolve_example(self, collection: Collection, key: str) -> Entry | ImageId:
        """Return the upload or the image of `collection` with the id `key`, which is never interpreted as a path."""
        upload = self.find_upload(collection, key)
        return upload.entry if upload else ImageId(key)


async def _get_state(request: Request) -> ApplicationState:  # async, so that it needs no worker thread
    return request.app.state.visword


State = Annotated[ApplicationState, Depends(_get_state)]
