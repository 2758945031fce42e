"""Uploading the configset."""

import functools
import hashlib
import io
import zipfile
from pathlib import Path

from visword.solr.client import SolrClient

CONFIGSET_DIRECTORY = Path(__file__).with_name("solr-config")  # a link in a checkout, and a copy in the wheel
_DIGEST_LENGTH = 12


def ensure_configset(client: SolrClient) -> str:
    """Upload the configset through `client` unless Solr has it, and return its name.

    The name includes a digest of the content, so that different releases can share a cluster.
    """
    archive = _build_archive()
    name = f"visword-{hashlib.sha256(archive).hexdigest()[:_DIGEST_LENGTH]}"
    if name not in client.send_request("admin/configs", {"action": "LIST"})["configSets"]:
        upload_configset(client, name, archive)
    return name


def upload_configset(client: SolrClient, name: str, archive: bytes) -> None:
    """Store the zip file `archive` as the configset `name`, through `client`."""
    parameters = {"action": "UPLOAD", "name": name, "overwrite": "true"}
    client.send_request("admin/configs", parameters, archive, "application/octet-stream")


@functools.cache
def _build_archive() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(CONFIGSET_DIRECTORY.iterdir()):
            archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes())  # no timestamp, for a stable digest
    return buffer.getvalue()
