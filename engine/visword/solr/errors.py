"""Classification of Solr's error responses."""

import re
from http import HTTPStatus

import orjson

from visword.errors import UnavailableError, ViswordError

_MAX_MESSAGE_LENGTH = 400
_TRANSIENT_STATUSES = (
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
    HTTPStatus.NOT_EXTENDED,  # Solr's code for a stale cluster state
)
# Solr has no distinct status for these conditions, so they are recognized by message, here and nowhere else.
_TRANSIENT_ERROR_PATTERN = re.compile(
    "no servers hosting|no live solrservers|no registered leader|no active replicas|server refused connection"
    "|ioexception occurred|connection (refused|reset)|async exception|is loading|closedchannel|solrcore.*closed"
    "|error trying to proxy|clusterstate says|session expired|connectionloss",
    re.IGNORECASE,
)
_DISK_FULL_PATTERN = re.compile(
    rb"no space left on device|disk quota exceeded|not enough space on the disk", re.IGNORECASE
)
_BROKEN_INDEX_PATTERN = re.compile(
    rb"server error writing document|indexwriter is closed|unrecoverable error|due to init failure", re.IGNORECASE
)
_READ_ONLY_MESSAGE = "read-only"
_ALREADY_EXISTS_MESSAGE = "already exists"


class SolrError(ViswordError):
    """Solr rejected a request with the HTTP `status`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Solr returned {status}: {message}")
        self.status = status


class ForbiddenError(SolrError):
    """The login or the collection does not allow the request."""


class ReadOnlyError(ForbiddenError):
    """The collection is read-only during a rebuild."""


class VersionConflictError(SolrError):
    """A document changed since it was read, or exists already."""


class AlreadyExistsError(SolrError):
    """The Solr collection to create exists."""


class TransientError(UnavailableError):
    """A request to the node at `url` failed for a `cause` that a retry may overcome."""

    def __init__(self, url: str, cause: str) -> None:
        super().__init__(f"Solr at {url} does not answer ({cause}). Check that it is running, then retry")


class StorageError(UnavailableError):
    """The node at `url` cannot write an index. It is not retried, because Solr has dropped its uncommitted writes."""

    def __init__(self, url: str, *, is_disk_full: bool) -> None:
        cause = "has run out of disk space" if is_disk_full else "cannot write its index, as happens after a full disk"
        super().__init__(f"Solr at {url} {cause}. Free some space, then run the command again")


def classify_error(url: str, status: int, body: bytes) -> ViswordError:
    """Return the exception for a response with the error `status` and `body` from the node at `url`."""
    if status == HTTPStatus.UNAUTHORIZED:
        return ViswordError(
            f"Solr at {url} refuses the login. Put it in the URL (http://USER:PASSWORD@HOST/solr) "
            "or in VISWORD_SOLR_USER and VISWORD_SOLR_PASSWORD"
        )
    try:
        error = orjson.loads(body)["error"]
        message = text = str(error.get("msg") or error.get("trace") or error)[:_MAX_MESSAGE_LENGTH]
    except (orjson.JSONDecodeError, KeyError, TypeError, AttributeError):  # Jetty and proxies send HTML
        message, text = f"HTTP {status} with a body that is not Solr's JSON", body.decode("latin-1")
    is_server_error = status >= HTTPStatus.INTERNAL_SERVER_ERROR
    if is_server_error and ((is_disk_full := _DISK_FULL_PATTERN.search(body)) or _BROKEN_INDEX_PATTERN.search(body)):
        return StorageError(url, is_disk_full=bool(is_disk_full))
    if _READ_ONLY_MESSAGE in text and (is_server_error or status == HTTPStatus.FORBIDDEN):
        return ReadOnlyError(status, message)
    if status in _TRANSIENT_STATUSES or (is_server_error and _TRANSIENT_ERROR_PATTERN.search(text)):
        return TransientError(url, "it has lost its ZooKeeper" if "KeeperErrorCode" in message else message)
    if status == HTTPStatus.FORBIDDEN:
        return ForbiddenError(status, message)
    if status == HTTPStatus.CONFLICT:
        return VersionConflictError(status, message)
    return (AlreadyExistsError if _ALREADY_EXISTS_MESSAGE in text else SolrError)(status, message)


def build_failure_error(action: str, failure: object) -> SolrError:
    """Return the exception for the Collections API `action` whose 200 response lists the errors `failure`."""
    return SolrError(HTTPStatus.OK, f"{action} failed: {str(failure)[:_MAX_MESSAGE_LENGTH]}. See Solr's log")
