"""Solr's Basic authentication. A cloud-mode node reads its credentials from ZooKeeper only.

`python -m visword.solr.security HOST:PORT` stores `VISWORD_SOLR_PASSWORD` in that ZooKeeper.
"""

import base64
import hashlib
import json
import logging
import secrets
import sys

from visword.runtime.config import load_config

DEFAULT_USER = "visword"
_SECURITY_NODE = "/security.json"
_SALT_BYTES = 32
_CONNECTION_RETRY = {"max_tries": -1, "delay": 0.02, "backoff": 1}
_STANDALONE_TIMEOUT = 120  # seconds


def build_auth_headers(user: str, password: str) -> dict[str, str]:
    """Return the Basic authentication header for `user` and `password` in UTF-8, which is how Solr decodes it."""
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def build_security_json(password: str) -> bytes:
    """Return Solr's `security.json` for the default user with `password`."""
    salt = secrets.token_bytes(_SALT_BYTES)
    digest = hashlib.sha256(hashlib.sha256(salt + password.encode()).digest()).digest()
    credential = f"{base64.b64encode(digest).decode()} {base64.b64encode(salt).decode()}"
    plugin = {"class": "solr.BasicAuthPlugin", "blockUnknown": True, "credentials": {DEFAULT_USER: credential}}
    return json.dumps({"authentication": plugin}).encode()


def store_credentials(zookeeper: str, password: str, zookeeper_password: str | None = None, timeout: float = 2) -> bool:
    """Enable authentication with `password`, unless it is enabled already.

    Args:
        zookeeper: ZooKeeper's `HOST:PORT`.
        password: The password of the default user.
        zookeeper_password: If given, ACLs restrict the credentials to clients that hold it.
        timeout: Seconds to wait for ZooKeeper.

    Returns:
        False if ZooKeeper did not respond in time.
    """
    from kazoo.client import KazooClient
    from kazoo.exceptions import KazooException, NodeExistsError
    from kazoo.handlers.threading import KazooTimeoutError
    from kazoo.security import OPEN_ACL_UNSAFE, make_digest_acl

    acl = [make_digest_acl(DEFAULT_USER, zookeeper_password, all=True)] if zookeeper_password else OPEN_ACL_UNSAFE
    client = KazooClient(
        zookeeper,
        auth_data=[("digest", f"{DEFAULT_USER}:{zookeeper_password}")] if zookeeper_password else [],
        default_acl=acl,
        connection_retry=_CONNECTION_RETRY,
        logger=logging.Logger("zookeeper", logging.CRITICAL),
    )
    try:
        client.start(timeout=timeout)
        client.set_acls("/", acl)
        try:
            client.create(_SECURITY_NODE, build_security_json(password))
        except NodeExistsError:  # keep the users that an administrator has added
            if b"authentication" not in (client.get(_SECURITY_NODE)[0] or b""):
                client.set(_SECURITY_NODE, build_security_json(password))
        client.set_acls(_SECURITY_NODE, acl)
    except (KazooException, KazooTimeoutError):
        return False
    finally:
        client.stop()
        client.close()
    return True


def main(zookeeper: str) -> None:
    """Store the configured password in `zookeeper`, or exit with an error."""
    password = load_config().solr_password.get_secret_value()
    if not password:
        sys.exit("VISWORD_SOLR_PASSWORD is empty; set it to the password that Solr should require")
    if not store_credentials(zookeeper, password, timeout=_STANDALONE_TIMEOUT):
        sys.exit(f"ZooKeeper at {zookeeper} did not respond within {_STANDALONE_TIMEOUT} s; see its log")


if __name__ == "__main__":
    main(sys.argv[1])
