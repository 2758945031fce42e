"""The HTTP client of a SolrCloud: credentials, retries and failover."""

import copy
import functools
import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

import orjson
import tenacity
import urllib3

from visword.errors import InputError, UnavailableError
from visword.runtime.config import RuntimeConfig
from visword.solr.errors import TransientError, build_failure_error, classify_error
from visword.solr.security import DEFAULT_USER, build_auth_headers
from visword.solr.server import LocalSolr

Document = dict[str, Any]  # a JSON object in a request or a response; only this package looks inside

DEFAULT_RETRY_TIMEOUT = 90.0  # seconds; long enough for a node restart or a leader election
FIRST_CONTACT_TIMEOUT = 2.0  # seconds; a wrong URL fails quickly
_REQUEST_TIMEOUT = urllib3.Timeout(connect=5, read=600)
_RETRY_BACKOFF = tenacity.wait_exponential(multiplier=0.05, max=2)
_CONNECTIONS_PER_NODE = 16
_JSON = "application/json"
_FORM = "application/x-www-form-urlencoded; charset=utf-8"

logger = logging.getLogger(__name__)


class SolrClient:
    """A client of the nodes at `urls`, or else of `config.solr`, or else of the managed Solr, which it starts.

    A string may hold several URLs joined by commas. After a transient error, a request is retried on the next node
    for `retry_timeout` seconds.
    """

    def __init__(
        self,
        config: RuntimeConfig,
        urls: str | Sequence[str] | None = None,
        *,
        retry_timeout: float = DEFAULT_RETRY_TIMEOUT,
    ) -> None:
        urls = urls or config.solr or []
        self.retry_timeout = retry_timeout
        self._node_urls: list[str] = []
        self._auth_headers: dict[str, str] = {}
        self._has_responded = False
        self._pool = urllib3.PoolManager(maxsize=_CONNECTIONS_PER_NODE, retries=False, timeout=_REQUEST_TIMEOUT)
        for url in urls.split(",") if isinstance(urls, str) else urls:
            self._add_node(url.strip(), config)
        self._managed_server = None if self._node_urls else LocalSolr(config)

    @property
    def url(self) -> str:
        """The URL of the node in use, without credentials."""
        if not self._node_urls:
            self._start_managed_server()
        return self._node_urls[0]

    def without_retries(self) -> "SolrClient":
        """Return a client that shares these connections and sends each request once."""
        client = copy.copy(self)
        client.retry_timeout = 0
        return client

    def clear_managed_logs(self) -> None:
        """Empty the logs of the managed Solr, whose error messages may quote a document."""
        if self._managed_server:
            self._managed_server.clear_logs()

    def check_connection(self) -> None:
        """Raise an error unless Solr responds and accepts the login."""
        self.call_collections_api("LIST")

    def call_collections_api(self, action: str, **parameters: object) -> Document:
        """Run the Collections API's `action` with `parameters`. Errors of single nodes in a 200 response are raised."""
        response = self.send_request("admin/collections", {"action": action, **parameters})
        if failure := response.get("failure"):
            raise build_failure_error(action, failure)
        return response

    def select(self, collection: str, query: str, **parameters: object) -> Document:
        """Search `collection` for `query` with `parameters`."""
        return self.send_query(f"{collection}/select", {"q": query, **parameters})

    def send_query(self, path: str, parameters: Mapping[str, object]) -> Document:
        """Send `parameters` to the search handler at `path`. A response that lacks a shard is an error."""
        # POST, because Solr rejects a URL of 9 KB. Macro expansion would interpret "${" in users' text.
        form = urlencode({"expandMacros": "false", **parameters}, doseq=True)
        response = self.send_request(path, body=form.encode(), content_type=_FORM)
        if response.get("responseHeader", {}).get("partialResults"):
            raise UnavailableError("Solr's response is incomplete: a shard did not reply. Check the cluster's nodes")
        return response

    def send_update(self, collection: str, command: Document | list[Document], **parameters: object) -> None:
        """Send `collection` the JSON update `command`, or a list of documents to add, with `parameters`."""
        self.send_request(f"{collection}/update", parameters, orjson.dumps(command))

    def send_request(
        self,
        path: str,
        parameters: Mapping[str, object] | None = None,
        body: bytes | None = None,
        content_type: str = _JSON,
    ) -> Document:
        """GET `path` under `/solr` with the query `parameters`, or POST `body` of `content_type`. Return the JSON."""
        target = f"/{path}?{urlencode(parameters, doseq=True)}" if parameters else f"/{path}"
        send = functools.partial(self._send_once, target, body, {"Content-Type": content_type} if body else {})
        try:
            return send()
        except TransientError:  # the timeout counts from here, however long the first attempt took
            timeout = self.retry_timeout if self._has_responded else FIRST_CONTACT_TIMEOUT
            if not timeout:
                raise
        retry = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            stop=tenacity.stop_after_delay(timeout),
            wait=_RETRY_BACKOFF,
            before_sleep=tenacity.before_sleep_log(logger, logging.DEBUG),
            reraise=True,
        )
        return retry(send)

    def _send_once(self, target: str, body: bytes | None, headers: dict[str, str]) -> Document:
        node_url = self.url
        method = "POST" if body else "GET"
        try:
            response = self._pool.request(method, node_url + target, body, headers=headers | self._auth_headers)
        except urllib3.exceptions.HTTPError as connection_error:
            error: Exception = TransientError(node_url, str(connection_error.__cause__ or connection_error))
        else:
            self._has_responded = True
            if response.status == HTTPStatus.OK:
                return orjson.loads(response.data)
            error = classify_error(node_url, response.status, response.data)
        if isinstance(error, TransientError):
            self._node_urls = sorted(self._node_urls, key=lambda url: url == node_url)  # fail over: this node goes last
            self._start_managed_server()
        raise error

    def _add_node(self, url: str, config: RuntimeConfig) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:  # the message omits the URL, which may hold a password
            raise InputError("the Solr URL is invalid; write it as http://USER:PASSWORD@HOST:8983/solr")
        self._node_urls.append(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/') or '/solr'}")
        user = unquote(parts.username or "") or config.solr_user or DEFAULT_USER
        password = unquote(parts.password or "") or config.solr_password.get_secret_value()
        if password and not self._auth_headers:
            self._auth_headers = build_auth_headers(user, password)

    def _start_managed_server(self) -> None:
        if self._managed_server:
            state = self._managed_server.start()
            self._auth_headers = build_auth_headers(DEFAULT_USER, state.password)
            self._node_urls, self._has_responded = [state.url], True


SolrAddress = SolrClient | str | Sequence[str] | None


def connect(solr: SolrAddress, config: RuntimeConfig) -> SolrClient:
    """Return `solr` if it is a client, or else a new client for those URLs under `config`."""
    return solr if isinstance(solr, SolrClient) else SolrClient(config, solr)
