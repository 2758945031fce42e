"""The commands, flags, routes and JSON keys of the released interface (commit 89b7349) all still exist."""

import json
from pathlib import Path

import httpx
import typer.main

from support.images import encode_jpeg, generate_scene, save_image
from support.processes import WRITE_TOKEN
from visword_app.cli import app

RELEASED = json.loads((Path(__file__).parents[1] / "data" / "public-interface.json").read_text())


def list_key_paths(value, path=""):
    """Return the path of every object key in a JSON value. Array items share one path."""
    if isinstance(value, list):
        return {found for item in value for found in list_key_paths(item, path)}
    items = value.items() if isinstance(value, dict) else ()
    return {found for key, child in items for found in (f"{path}/{key}", *list_key_paths(child, f"{path}/{key}"))}


def list_flags(command, name="visword"):
    flags = {name: {flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")}}
    for key, subcommand in getattr(command, "commands", {}).items():
        flags |= list_flags(subcommand, f"{name} {key}")
    return flags


def assert_superset(section, found):
    missing = {name: set(keys) - set(found.get(name, ())) for name, keys in RELEASED[section].items()}
    assert {name: keys for name, keys in missing.items() if keys} == {}
    assert RELEASED[section].keys() <= found.keys()


def test_commands_and_flags():
    assert_superset("flags", list_flags(typer.main.get_command(app)))


def test_json_keys_of_the_command_line(writable_collection, run_cli, scene_directory, tmp_path):
    path, other_path = scene_directory / "moss/0.jpg", scene_directory / "moss/1.jpg"
    save_image(generate_scene(0, "moss"), tmp_path / "new/copy.png")
    (tmp_path / "new/empty.png").touch()
    (tmp_path / "labels.csv").write_text("path,label\nnew/copy.png,sand\nnew/missing.png,sand\n")
    ingest_arguments = ["ingest", tmp_path / "new", "--manifest", tmp_path / "labels.csv"]
    found = {"ingest": run_cli(*ingest_arguments, "-c", writable_collection.name, "--json", status=3).lines}
    commands = {
        "search": ["search", path, "--region", "10,10,50,50"],
        "explain": ["explain", path, other_path],
        "query": ["query", path],
        "annotate": ["annotate", path],
        "annotate --save": ["annotate", "--save"],
        "audit": ["audit"],
        "duplicates": ["duplicates"],
        "evaluate": ["evaluate", "--max-queries", 8, "--rerank", "cosine", "--rerank", "l1"],
        "evaluate --annotation": ["evaluate", "--annotation"],
        "learn": ["learn", "--method", "knn"],
        "learn --undo": ["learn", "--undo"],
        "info": ["info"],
        "facets": ["facets"],
        "relabel": ["relabel", path, "--label", "moss"],
        "delete": ["delete", path],
        "rebuild": ["rebuild"],
        "backup": ["backup", tmp_path / "backup"],
        "drop": ["drop"],
        "restore": ["restore", tmp_path / "backup"],
    }
    found |= {
        name: run_cli(*arguments, "-c", writable_collection.name, "--json").lines
        for name, arguments in commands.items()
    }
    found |= {name: run_cli(*name.split(), "--json").lines for name in ("list", "solr status", "solr ui")}
    found["compare"] = run_cli("compare", path, other_path, "--json").lines
    assert_superset("command_keys", {name: list_key_paths(lines) for name, lines in found.items()})


def test_routes_json_keys_and_metric_labels(writable_collection, server_url):
    image_id, hit_id = (hit.id for hit in writable_collection.search(generate_scene(0), 2))
    upload = {"files": {"image": encode_jpeg(generate_scene(0))}}
    requests = {
        "GET /api/health": {},
        "GET /api/collections": {},
        "GET /api/collections/{name}": {},
        "GET /api/collections/{name}/search": {"params": {"id": image_id}},
        "POST /api/collections/{name}/search": upload,
        "GET /api/collections/{name}/annotate": {"params": {"id": image_id}},
        "POST /api/collections/{name}/annotate": upload,
        "GET /api/collections/{name}/explain": {"params": {"id": image_id, "hit": hit_id}},
        "POST /api/collections/{name}/explain": upload | {"params": {"hit": hit_id}},
        "GET /api/collections/{name}/facets": {},
        "GET /api/collections/{name}/words": {},
        "POST /api/collections/{name}/uploads": upload,
        "POST /api/collections/{name}/images": upload,
        "GET /api/collections/{name}/images/{key}": {},
        "GET /api/collections/{name}/images/{key}/thumbnail": {},
        "GET /api/collections/{name}/images/{key}/picture": {},
        "PATCH /api/collections/{name}/images/{key}": {"json": {"labels": ["a"], "group": "b", "fields": {"c": 1}}},
        "DELETE /api/collections/{name}/images/{key}": {},
    }
    with httpx.Client(base_url=server_url, headers={"Authorization": f"Bearer {WRITE_TOKEN}"}, timeout=60) as client:
        response_keys = {}
        for route, options in requests.items():
            method, path = route.format(name=writable_collection.name, key=image_id).split()
            response = client.request(method, path, **options).raise_for_status()
            is_json = response.headers["content-type"] == "application/json"
            response_keys[route] = list_key_paths(response.json() if is_json else None)
        metrics, schema = client.get("/metrics").text, client.get("/openapi.json").json()
    assert_superset("response_keys", response_keys)
    parameters = {
        operation["operationId"]: [parameter["name"] for parameter in operation.get("parameters", ())]
        for operations in schema["paths"].values()
        for operation in operations.values()
    }
    assert_superset("parameters", parameters)
    labels = [line.split('"')[1] for line in metrics.splitlines() if line.startswith("visword_request_seconds_count")]
    assert_superset("metric_labels", {"route": labels})
