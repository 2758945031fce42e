import json
import os
import subprocess

from visword import RuntimeConfig
from visword.solr.server import LocalSolr


def test_the_printed_request_works_from_a_shell(shared_collection, scene_directory, run_cli):
    printed = run_cli("query", scene_directory / "moss/2.jpg", "-c", "scenes", "--filter", "age<30").stdout
    environment = os.environ | {"VISWORD_SOLR_PASSWORD": LocalSolr(RuntimeConfig()).get_running_state().password}
    response = json.loads(subprocess.run(printed, shell=True, env=environment, capture_output=True, check=True).stdout)
    first = response["response"]["docs"][0]
    assert (first["path"], first["label"], first["field_age"]) == (str(scene_directory / "moss/2.jpg"), ["moss"], "22")


def test_any_solr_client_gets_more_like_an_image(shared_collection, scene_directory, solr_client):
    parameters = {
        "id": shared_collection.get(scene_directory / "slate/2.jpg").id,
        "facet": "true",
        "facet.field": "label",
    }
    response = solr_client.send_request("scenes/similar", parameters)
    assert [document["label"] for document in response["response"]["docs"]] == [["slate"]] * 10
    assert response["facet_counts"]["facet_fields"]["label"][:2] == ["slate", 39]
