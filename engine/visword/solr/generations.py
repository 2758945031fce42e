"""A collection's name is an alias for one Solr collection, its current generation."""

import contextlib
import re
from collections.abc import Iterator

from visword.errors import InputError, NotFoundError, UnavailableError
from visword.runtime.polling import wait_until
from visword.solr import lease
from visword.solr.client import SolrClient
from visword.solr.configset import ensure_configset
from visword.solr.documents import SETTINGS_ID
from visword.solr.errors import AlreadyExistsError, SolrError

GENERATION_SEPARATOR = "__vw"
MAX_NAME_LENGTH = 80
CREATION_TIMEOUT = 60  # seconds
_EXISTING_GENERATION_TIMEOUT = 30
_POLL_INTERVAL = 0.2
_MIGRATION_TAG = "2"  # the format migrated to


class ConcurrentRebuildError(UnavailableError):
    """Another process is building a new generation."""


def list_aliases(client: SolrClient) -> dict[str, str]:
    """Return the current generation of each visword collection behind `client`. Other aliases are left out."""
    aliases = sorted(_list_all_aliases(client).items())
    return {name: target for name, target in aliases if target.startswith(name + GENERATION_SEPARATOR)}


def build_not_found_error(client: SolrClient, name: str) -> NotFoundError:
    """Return the error for the missing collection `name`, which lists the collections behind `client`."""
    names = ", ".join(list_aliases(client))
    next_step = f"there are: {names}" if names else "create one with `visword ingest FOLDER`"
    return NotFoundError(f'no collection "{name}"; {next_step}')


def _list_all_aliases(client: SolrClient) -> dict[str, str]:
    return client.call_collections_api("LISTALIASES").get("aliases", {})


class Generations:
    """The Solr collections behind the alias `name`."""

    def __init__(self, client: SolrClient, name: str) -> None:
        is_well_formed = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name) and len(name) <= MAX_NAME_LENGTH
        if not is_well_formed or GENERATION_SEPARATOR in name or name == "admin":
            raise InputError(
                f'invalid collection name "{name[:100]}"; use up to {MAX_NAME_LENGTH} letters, digits, "_", "-" and "."'
            )
        self._client = client
        self._name = name
        self._prefix = name + GENERATION_SEPARATOR

    def get_current(self) -> str | None:
        """Return the generation that the alias points to, or None if the collection does not exist."""
        return list_aliases(self._client).get(self._name)

    def list_all(self) -> list[str]:
        """Return every generation, including unpublished and replaced ones."""
        return [name for name in self._list_solr_collections() if name.startswith(self._prefix)]

    def create_first(self, shards: int, replicas: int) -> str:
        """Create the first generation with `shards` and `replicas`. Its name is fixed, so concurrent jobs share it."""
        self._check_name_is_free()
        generation = f"{self._prefix}0"
        if generation in self.list_all() and not self._is_unused(generation) and not self.get_current():
            self._delete_generation(generation)  # Solr was killed while creating it, or a drop before deleting it
        self._create_generation(generation, shards, replicas)
        return generation

    @contextlib.contextmanager
    def build_next(self, shards: int, replicas: int) -> Iterator[str]:
        """Yield a new generation with `shards` and `replicas`, which is deleted unless the block publishes it.

        Only one process at a time may build one; others get `ConcurrentRebuildError`.
        """
        self._check_name_is_free()
        self.delete_stale_generations()
        generation = self._prefix + lease.create_owner_tag()
        try:
            self._check_no_concurrent_rebuild(generation)
            self._create_generation(generation, shards, replicas)
            self._check_no_concurrent_rebuild(generation)
            with lease.hold_lease(self._client, generation):
                yield generation
        finally:
            with contextlib.suppress(SolrError, UnavailableError):  # then the next writer cleans up
                self.delete_stale_generations(finished=generation)

    @contextlib.contextmanager
    def build_migrated(self, source: str, shards: int, replicas: int) -> Iterator[str]:
        """Make `source` read-only, and yield the generation with `shards` and `replicas` that it is migrated to.

        The name is fixed, so concurrent processes share the work, and a later one resumes it.
        """
        generation = self._prefix + _MIGRATION_TAG
        for other in set(self.list_all()) - {source, generation}:
            if not self._is_stale(other):
                raise ConcurrentRebuildError(f'another job is rebuilding "{self._name}"; retry when it has finished')
            self._delete_generation(other)
        if not self.is_read_only(source):  # so it may have changed since an earlier attempt
            if generation in self.list_all() and not self.is_read_only(source):
                self._delete_generation(generation)
            self.set_read_only(source, True)
        if generation in self.list_all() and not self._wait_until_ready(generation, _EXISTING_GENERATION_TIMEOUT):
            self._delete_generation(generation)
        self._create_generation(generation, shards, replicas)
        with lease.hold_lease(self._client, generation):
            yield generation

    def finish_migration(self, current: str) -> None:
        """If the generation `current` was made by a migration, delete its source, which a killed process may leave."""
        if current == self._prefix + _MIGRATION_TAG and len(self.list_all()) > 1:
            with contextlib.suppress(SolrError):  # the login may be read-only
                self.delete_stale_generations()

    def publish(self, generation: str) -> None:
        """Point the alias at `generation`, atomically."""
        self._client.call_collections_api("CREATEALIAS", name=self._name, collections=generation)

    def set_read_only(self, generation: str, read_only: bool) -> None:
        """Set whether `generation` is `read_only`. Solr first completes and commits the writes that it has accepted."""
        self._client.call_collections_api("MODIFYCOLLECTION", collection=generation, readOnly=str(read_only).lower())

    def is_read_only(self, generation: str) -> bool:
        """Return whether `generation` rejects writes."""
        cluster = self._client.call_collections_api("CLUSTERSTATUS", collection=generation)["cluster"]
        return str(cluster["collections"][generation].get("readOnly")).lower() == "true"

    def delete_stale_generations(self, finished: str | None = None) -> None:
        """Delete replaced and abandoned generations, and `finished` unless it is current.

        If no rebuild remains, the current generation becomes writable again.
        """
        current = self.get_current()
        others = [generation for generation in self.list_all() if generation != current]
        stale = [other for other in others if other == finished or (current and self._is_stale(other))]
        for generation in stale:
            self._delete_generation(generation)  # Solr refuses this if the alias has just moved to it
        if current and stale == others and self.is_read_only(current) and self.get_current() == current:
            self.set_read_only(current, False)

    def drop(self) -> None:
        """Delete the alias and all generations."""
        current = self.get_current()
        if not current and not self.list_all():
            raise build_not_found_error(self._client, self._name)
        if current:
            self._client.call_collections_api("DELETEALIAS", name=self._name)
        for generation in self.list_all():
            self._delete_generation(generation)

    def _list_solr_collections(self) -> list[str]:
        return self._client.call_collections_api("LIST")["collections"]

    def _is_unused(self, generation: str) -> bool:
        """Return whether `generation` responds, and holds no more than settings. Images follow its publication."""
        if not self._wait_until_ready(generation, _EXISTING_GENERATION_TIMEOUT):
            return False
        try:
            self._client.send_update(generation, {"commit": {}})
            return not self._client.select(generation, f"*:* -id:{SETTINGS_ID}", rows=0)["response"]["numFound"]
        except SolrError:  # it is read-only, or being deleted
            return False

    def _check_name_is_free(self) -> None:
        target = _list_all_aliases(self._client).get(self._name, self._prefix)
        if self._name in self._list_solr_collections() or not target.startswith(self._prefix):
            raise InputError(f'this Solr already has a "{self._name}" that is not visword\'s; choose another name')

    def _check_no_concurrent_rebuild(self, generation: str) -> None:
        current = self.get_current()
        if current and set(self.list_all()) - {generation, current}:
            raise ConcurrentRebuildError(f'another job is rebuilding "{self._name}"; retry when it has finished')

    def _create_generation(self, generation: str, shards: int, replicas: int) -> None:
        configset = {"collection.configName": ensure_configset(self._client)}
        with contextlib.suppress(AlreadyExistsError):
            self._client.call_collections_api(
                "CREATE", name=generation, numShards=shards, replicationFactor=replicas, **configset
            )
        if not self._wait_until_ready(generation, CREATION_TIMEOUT):
            raise UnavailableError(
                f"Solr did not load {generation} within {CREATION_TIMEOUT} s; see its log, then retry"
            )

    def _wait_until_ready(self, generation: str, timeout: float) -> bool:
        def is_ready() -> bool:
            with contextlib.suppress(SolrError, UnavailableError):
                self._client.without_retries().select(generation, "*:*", rows=0)
                return True
            return False

        return wait_until(is_ready, timeout, _POLL_INTERVAL)

    def _delete_generation(self, generation: str) -> None:
        try:
            self._client.call_collections_api("DELETE", name=generation)
        except SolrError:  # it was deleted concurrently, or a node that is down could not remove its replica
            if generation in self.list_all():
                raise

    def _is_stale(self, generation: str) -> bool:
        """A false positive makes a running rebuild fail, but never loses data."""
        owner_tag = generation.removeprefix(self._prefix)
        if lease.has_owner_exited(owner_tag):
            return True
        with contextlib.suppress(SolrError, UnavailableError):
            if self.is_read_only(generation):  # it has been replaced
                return True
        return lease.has_lease_expired(self._client, generation, owner_tag)
