import io
import json
import re
import zipfile
from unittest import mock
from urllib.parse import quote

import pytest

from visword import RuntimeConfig
from visword.runtime.polling import wait_until
from visword.solr.client import SolrClient
from visword.solr.configset import CONFIGSET_DIRECTORY, upload_configset
from visword.solr.errors import SolrError, StorageError, classify_error
from visword_ingest import ingest


def test_a_password_with_non_ascii_characters_is_accepted(config, solr_client):
    password = "pässwörd-έλκος"

    def edit_users(command):
        solr_client.send_request("admin/authentication", body=json.dumps(command).encode())

    def has_user():
        return "guest" in solr_client.send_request("admin/authentication")["authentication"]["credentials"]

    edit_users({"set-user": {"guest": password}})
    try:
        assert wait_until(has_user, 10)
        clients = [
            SolrClient(config, solr_client.url.replace("//", f"//guest:{quote(password)}@")),
            SolrClient(RuntimeConfig(solr=solr_client.url, solr_user="guest", solr_password=password)),
        ]
        for client in clients:
            assert "collections" in client.call_collections_api("LIST")
    finally:
        edit_users({"delete-user": ["guest"]})


def test_a_failure_in_a_200_response_of_the_collections_api_is_raised(solr_client):
    def upload_schema(schema):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.write(CONFIGSET_DIRECTORY / "solrconfig.xml", "solrconfig.xml")
            archive.writestr("schema.xml", schema)
        upload_configset(solr_client, "breakable", buffer.getvalue())

    upload_schema((CONFIGSET_DIRECTORY / "schema.xml").read_text())
    solr_client.call_collections_api("CREATE", name="breakable", numShards=1, **{"collection.configName": "breakable"})
    try:
        upload_schema("not a schema")
        with pytest.raises(SolrError, match="Solr returned 200: MODIFYCOLLECTION failed"):
            solr_client.call_collections_api("MODIFYCOLLECTION", collection="breakable", readOnly="true")
    finally:
        solr_client.call_collections_api("DELETE", name="breakable")


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("java.io.IOException: No space left on device", "has run out of disk space"),
        ("Server error writing document id 0 to the index.", "cannot write its index"),
        ("this IndexWriter is closed", "cannot write its index"),
    ],
)
def test_solrs_messages_on_a_full_disk_become_a_next_step(message, cause):
    error = classify_error("URL", 500, json.dumps({"error": {"msg": message}}).encode())
    assert re.fullmatch(f"Solr at URL {cause}[a-z, ]*. Free some space, then run the command again", str(error))


def test_a_job_reopens_an_index_that_a_full_disk_had_closed(writable_collection, scene_directory):
    failures = [StorageError("URL", is_disk_full=False)]
    client = writable_collection.client

    def send_update(*arguments, **options):
        if failures:
            raise failures[0]
        SolrClient.send_update(client, *arguments, **options)

    def call_collections_api(action, **parameters):
        response = SolrClient.call_collections_api(client, action, **parameters)
        if action == "RELOAD":
            failures.clear()
        return response

    with mock.patch.multiple(client, send_update=send_update, call_collections_api=call_collections_api):
        assert ingest(writable_collection, scene_directory).unchanged == 160
