"""The lease by which a process claims the generation that it is building."""

import contextlib
import hashlib
import os
import socket
import threading
import time
from collections.abc import Iterator

import psutil

from visword.errors import UnavailableError
from visword.solr.client import SolrClient
from visword.solr.errors import SolrError

RENEWAL_INTERVAL = 5  # seconds
LEASE_TIMEOUT = 60
_DOCUMENT_ID = "lease"
_HOST_ID_LENGTH = 6


def create_owner_tag() -> str:
    """Return the suffix of a new generation's name: its creation time in milliseconds, this host and this process."""
    return f"{time.time_ns() // 1_000_000:x}_{_get_host_id()}_{os.getpid()}"


def has_owner_exited(owner_tag: str) -> bool:
    """Return whether `owner_tag` names a process on this host that no longer exists."""
    _, *owner = owner_tag.split("_")
    return bool(owner) and owner[0] == _get_host_id() and not psutil.pid_exists(int(owner[1]))


def has_lease_expired(client: SolrClient, generation: str, owner_tag: str) -> bool:
    """Return whether `generation` was neither created, by `owner_tag`, nor renewed within `LEASE_TIMEOUT`."""
    last_heartbeat = int(owner_tag.partition("_")[0], 16) / 1000
    with contextlib.suppress(SolrError, UnavailableError):
        parameters = {"id": _DOCUMENT_ID, "fl": "record"}
        if lease := client.without_retries().send_request(f"{generation}/get", parameters)["doc"]:
            last_heartbeat = max(last_heartbeat, float(lease["record"]))
    return time.time() - last_heartbeat > LEASE_TIMEOUT


@contextlib.contextmanager
def hold_lease(client: SolrClient, generation: str) -> Iterator[None]:
    """Renew the lease on `generation` through `client` until the block ends."""
    released = threading.Event()

    def renew_lease() -> None:
        while not released.wait(RENEWAL_INTERVAL):
            with contextlib.suppress(SolrError, UnavailableError):
                client.send_update(generation, [{"id": _DOCUMENT_ID, "kind": "meta", "record": str(time.time())}])

    threading.Thread(target=renew_lease, daemon=True).start()
    try:
        yield
    finally:
        released.set()


def _get_host_id() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:_HOST_ID_LENGTH]
