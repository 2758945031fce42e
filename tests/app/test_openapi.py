"""The OpenAPI document describes the real responses."""

import httpx
import jsonschema
import pytest

from support.images import encode_jpeg, generate_scene
from support.processes import WRITE_TOKEN


@pytest.fixture
def client(server_url):
    with httpx.Client(base_url=server_url, headers={"Authorization": f"Bearer {WRITE_TOKEN}"}, timeout=60) as client:
        yield client


def test_every_json_response_conforms_to_a_schema_that_names_its_keys(client, writable_collection):
    document = client.get("/openapi.json").json()
    for schema in document["components"]["schemas"].values():
        schema["additionalProperties"] = False
    image_id, hit_id = (hit.id for hit in writable_collection.search(generate_scene(0), 2))
    upload = {"files": {"image": encode_jpeg(generate_scene(0))}}
    options = {
        "search": upload | {"params": {"region": "10,10,50,50"}},
        "annotate": upload,
        "explain": upload | {"params": {"hit": hit_id}},
        "upload": upload,
        "add": upload,
        "relabel": {"json": {"labels": ["new"]}, "params": {"filter": "age=21"}},
        "delete": {"params": {"filter": "age=22"}},
        "erase": {"json": {"ids": [image_id], "dry_run": True}},
    }
    validated_count = 0
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            url = path.format(name=writable_collection.name, key=image_id)
            response = client.request(method, url, **options.get(operation["operationId"].split("_")[0], {}))
            if response.headers["content-type"] == "application/json":
                status = str(response.status_code) if response.is_success else "4XX"
                schema = operation["responses"][status]["content"]["application/json"]["schema"]
                assert "$ref" in schema, url
                jsonschema.validate(response.json(), schema | {"components": document["components"]})
                validated_count += response.is_success
    assert validated_count == 18


def test_a_path_that_is_not_utf_8_survives_a_response(client, writable_collection):
    (image_id,) = writable_collection.add(generate_scene(99), names="caf\udce9.jpg")
    response = client.get(f"/api/collections/{writable_collection.name}/search", params={"id": image_id})
    assert response.json()["hits"][0]["path"] == "caf\udce9.jpg"
