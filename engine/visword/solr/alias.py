"""Resolving a collection's name to its current generation, across rebuilds and drops."""

import contextlib
import functools
import json
import threading
from collections.abc import Callable
from http import HTTPStatus
from typing import TypeVar

import tenacity
from typing_extensions import TypedDict

from visword.errors import NotFoundError, UnavailableError
from visword.metadata.settings import FORMAT_VERSION, Settings, parse_settings
from visword.solr.client import Document, SolrClient
from visword.solr.document_store import DocumentStore
from visword.solr.documents import SETTINGS_ID, read_blob
from visword.solr.errors import ReadOnlyError, SolrError, StorageError, VersionConflictError
from visword.solr.generations import Generations, build_not_found_error
from visword.solr.index import Index
from visword.vocabulary.serialization import parse_vocabulary
from visword.vocabulary.vocabulary import Vocabulary

Result = TypeVar("Result")

READ_ONLY_TIMEOUT = 1800  # seconds that a write waits for a rebuild to finish
MAX_RETRIES_ON_CONFLICT = 50
_CONFLICT_BACKOFF = tenacity.wait_random_exponential(multiplier=0.005, max=0.5)
_READ_ONLY_POLL_INTERVAL = 0.5
_ALIAS_CHANGE_TIMEOUT = 1  # seconds in which requests may still reach a replaced generation
_LOAD_POLL_INTERVAL = 0.1


class CollectionSummary(TypedDict):
    """A collection's name, image count and recipe name."""

    name: str
    images: int
    recipe: str | None


class _GenerationReplacedError(Exception):
    """A request failed because a rebuild replaced its generation."""


_RETRY_POLICIES = (  # innermost first
    tenacity.Retrying(retry=tenacity.retry_if_exception_type(_GenerationReplacedError)),
    tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(VersionConflictError),
        stop=tenacity.stop_after_attempt(MAX_RETRIES_ON_CONFLICT),
        wait=_CONFLICT_BACKOFF,
        reraise=True,
    ),
    tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(ReadOnlyError),
        stop=tenacity.stop_after_delay(READ_ONLY_TIMEOUT),
        wait=tenacity.wait_fixed(_READ_ONLY_POLL_INTERVAL),
        reraise=True,
    ),
)


class Alias:
    """The collection `name` behind `client`. Threads may share an instance.

    `migrate` publishes a generation of the current format in place of the earlier one that it is given.
    """

    def __init__(self, client: SolrClient, name: str, migrate: Callable[["Alias", Index], None]) -> None:
        self._migrate = migrate
        self._migration_lock = threading.Lock()
        self.client = client
        self.name = name
        self.generations = Generations(client, name)
        self._store = DocumentStore(client, name)
        self._cached: tuple[object, Index] | None = None
        self._loading_lock = threading.Lock()

    def exists(self) -> bool:
        """Return whether the collection exists."""
        return self.generations.get_current() is not None

    def get_index(self) -> Index:
        """Return the current state of the collection, or raise `NotFoundError`. An earlier format is migrated."""
        if (index := self._open_index()).settings.format_version == FORMAT_VERSION:
            return index
        with self._migration_lock:
            while (index := self._open_index()).settings.format_version < FORMAT_VERSION:
                self._migrate(self, index)
        return index

    def run(self, action: Callable[[Index], Result]) -> Result:
        """Call `action` on the current index, and again after a rebuild or a write conflict. It must be idempotent."""
        attempt: Callable[[], Result] = functools.partial(self._run_once, action)
        with contextlib.suppress(_GenerationReplacedError, VersionConflictError, ReadOnlyError):
            return attempt()  # outside the policies, whose set-up would add 2% to a search
        for policy in _RETRY_POLICIES:
            attempt = functools.partial(policy.copy(), attempt)  # a copy, because a policy is not reentrant
        return attempt()

    def commit(self) -> None:
        """Make all writes to the collection searchable."""
        self.run(lambda index: index.writer.commit())

    def prepare_writes(self) -> None:
        """Commit what a killed job has left. If a full disk had closed the index, open it again."""
        try:
            self.commit()
        except StorageError:
            if generation := self.generations.get_current():
                with contextlib.suppress(SolrError):  # then the commit reports the cause
                    self.client.call_collections_api("RELOAD", name=generation)
            self.commit()

    def fetch_summary(self) -> CollectionSummary | None:
        """Return the summary without loading the vocabulary, or None if the collection has just been dropped."""

        def fetch_values() -> tuple[Document, int]:
            return json.loads(
                self._fetch_settings_document(self._store, "record")["record"]
            ), self._store.count_images()

        try:
            settings, image_count = self._retry_while_loading(fetch_values)
        except NotFoundError:
            return None
        return {"name": self.name, "images": image_count, "recipe": settings.get("recipe", {}).get("name")}

    def fetch_group_key(self) -> str | None:
        """Return the key of the collection's groups without opening it, or None if it cannot be read."""
        with contextlib.suppress(SolrError, UnavailableError):
            store = DocumentStore(self.client.without_retries(), self.name)
            return json.loads(self._fetch_settings_document(store, "record")["record"]).get("group_key")
        return None

    def create(self, settings: Settings, vocabulary: Vocabulary) -> None:
        """Create the collection with `settings` and `vocabulary`. If another job does so first, its own are kept."""
        generation = self.generations.create_first(settings.shards, settings.replicas)
        index = Index(self.client, settings.for_generation(generation), vocabulary)
        try:
            index.writer.write_settings()
            index.writer.commit()
        except SolrError:
            if not self.exists():
                raise
        if not self.exists():
            self.generations.publish(generation)
            self.generations.delete_stale_generations()  # of a drop that was killed

    def _open_index(self) -> Index:
        return self._retry_while_loading(self._load_index)

    def _retry_while_loading(self, load: Callable[[], Result]) -> Result:
        try:
            return load()
        except SolrError:  # the alias is missing, or its generation was deleted between two requests
            retry = tenacity.Retrying(
                retry=self._should_retry_load, wait=tenacity.wait_fixed(_LOAD_POLL_INTERVAL), reraise=True
            )
            return retry(load)

    def _run_once(self, action: Callable[[Index], Result]) -> Result:
        index = self.get_index()
        try:
            return action(index)
        except ReadOnlyError:
            self.generations.delete_stale_generations()  # the rebuild may have been killed
            raise
        except VersionConflictError:
            raise
        except SolrError as error:
            if self.get_index().settings.generation_id != index.settings.generation_id:
                raise _GenerationReplacedError from error
            raise

    def _should_retry_load(self, state: tenacity.RetryCallState) -> bool:
        error = state.outcome.exception() if state.outcome else None
        if not isinstance(error, SolrError):
            return False
        if not self.exists():
            raise build_not_found_error(self.client, self.name) from None
        elapsed = state.seconds_since_start or 0
        if error.status != HTTPStatus.METHOD_NOT_ALLOWED:
            return elapsed <= _ALIAS_CHANGE_TIMEOUT
        # A node that has just started returns 405 until it has loaded the collection.
        if elapsed > max(_ALIAS_CHANGE_TIMEOUT, self.client.retry_timeout):
            raise UnavailableError(f'Solr has not loaded "{self.name}"; retry, or see its log') from error
        return True

    def _load_index(self) -> Index:
        revision = self._store.fetch_revision()
        if (cached := self._cached) and cached[0] == revision:
            return cached[1]
        with self._loading_lock:
            if (cached := self._cached) and cached[0] == revision:
                return cached[1]
            text = self._fetch_settings_document(self._store, "record")["record"]
            settings = parse_settings(text, f'the collection "{self.name}"')
            if cached and cached[1].settings.generation_id == settings.generation_id:
                vocabulary = cached[1].vocabulary
            else:
                assert settings.generation
                document = self._fetch_settings_document(DocumentStore(self.client, settings.generation), "arrays")
                vocabulary = parse_vocabulary(settings.recipe, read_blob(document, "arrays"))
                self.generations.finish_migration(settings.generation)
            self._cached = (revision, Index(self.client, settings, vocabulary))
            return self._cached[1]

    def _fetch_settings_document(self, store: DocumentStore, field: str) -> Document:
        documents = store.find_documents(f"id:{SETTINGS_ID}", field, 1)
        if not documents:
            raise SolrError(HTTPStatus.NOT_FOUND, f'"{self.name}" has no settings document; restore it from a backup')
        return documents[0]
