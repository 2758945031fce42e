"""Running the HTTP server."""

import gc
import os
import secrets
import socket
from collections.abc import Sequence
from urllib.parse import urlencode

import uvicorn

from visword.errors import InputError
from visword.runtime.config import RuntimeConfig
from visword.solr.client import SolrClient
from visword_app.http.application import create_app
from visword_app.http.middleware import Tokens
from visword_app.http.state import ApplicationState

SOLR_RETRY_TIMEOUT = 2  # seconds; then the client gets a 503
_TOKEN_BYTES = 24
_SERVING_GC_THRESHOLD = 700  # Python's default


def run_server(
    config: RuntimeConfig, host: str, port: int, allowed_hosts: Sequence[str], collection_name: str | None
) -> None:
    """Serve on `host` and `port` under `config`, after printing links that open `collection_name`.

    `allowed_hosts` are further values of the Host header to accept.
    """
    tokens = _create_tokens(config)
    client = SolrClient(config, retry_timeout=SOLR_RETRY_TIMEOUT)
    client.check_connection()  # starts the managed Solr, and reports a wrong URL or login now
    listener = _create_listener(host, port)
    hostname = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    for title, token in (("Open", tokens.write), ("Read-only", tokens.read)):
        query = urlencode({"c": collection_name, "token": token} if collection_name else {"token": token})
        print(f"{title:<10} http://{hostname}:{listener.getsockname()[1]}/?{query}", flush=True)
    app = create_app(ApplicationState(client, config), tokens, [hostname, *allowed_hosts])
    # No access log, because URLs hold tokens and search terms.
    server_config = uvicorn.Config(app, log_level="warning", access_log=False, server_header=False, ws="none")
    # The command line collects garbage rarely. In a server, reference cycles that hold images would accumulate.
    gc.freeze()
    gc.set_threshold(_SERVING_GC_THRESHOLD)
    uvicorn.Server(server_config).run([listener])


def _create_tokens(config: RuntimeConfig) -> Tokens:
    write, read = (
        token.get_secret_value().strip() or secrets.token_urlsafe(_TOKEN_BYTES)
        for token in (config.token, config.read_token)
    )
    if read == write:
        raise InputError("VISWORD_TOKEN and VISWORD_READ_TOKEN are equal, so readers could write; change one")
    return Tokens(write, read)


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise InputError(f"cannot listen on {host}, port {port}: {cause}; try another --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # otherwise a body waits 40 ms for a delayed ACK
    return listener
