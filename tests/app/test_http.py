"""The HTTP API, on a real server process."""

import csv
import io
import os
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from support.images import draw_text, encode_jpeg, generate_scene, generate_speckle, save_image, write_clip, write_dicom
from support.processes import READ_TOKEN, WRITE_TOKEN, start_server
from visword import RuntimeConfig
from visword.images.decoding import decode_image
from visword.solr.security import DEFAULT_USER
from visword.solr.server import LocalSolr

MARKUP_LABELS = ["<script>alert(1)</script>", "{!lucene}*:*", "${user.home}", 'it\'s "quoted"', "=1+1"]


@pytest.fixture
def client(server_url):
    with httpx.Client(base_url=server_url, headers={"Authorization": f"Bearer {WRITE_TOKEN}"}, timeout=60) as client:
        yield client


def post_search(client, collection, image=None, **params):
    return client.post(f"/api/collections/{collection.name}/search", params=params, files=image and {"image": image})


def summarize_hits(hits):
    return [(hit["id"], hit["score"], hit.get("box") and list(hit["box"])) for hit in hits]


@pytest.mark.parametrize("narrow", [False, True])
def test_library_command_line_and_http_give_the_same_hits(client, shared_collection, scene_directory, run_cli, narrow):
    path = scene_directory / "moss/3.jpg"
    options = {"region": (20, 30, 60, 50), "filters": ["age>=30"], "text": "visit"} if narrow else {}
    params = {"region": "20,30,60,50", "filter": "age>=30", "text": "visit"} if narrow else {}
    expected = summarize_hits(hit.to_json() for hit in shared_collection.search(path, 7, **options))
    flags = [part for key, value in params.items() for part in (f"--{key}", value)]
    assert len(expected) == 7
    assert (
        summarize_hits(run_cli("search", path, "-c", "scenes", "-k", 7, "--json", *flags).lines[0]["hits"]) == expected
    )
    assert (
        summarize_hits(post_search(client, shared_collection, path.read_bytes(), k=7, **params).json()["hits"])
        == expected
    )
    assert (
        summarize_hits(
            post_search(client, shared_collection, id=shared_collection.get(path).id, k=7, **params).json()["hits"]
        )
        == expected
    )


def test_only_health_answers_without_a_token(server_url):
    schema = httpx.get(f"{server_url}/openapi.json", headers={"Authorization": f"Bearer {READ_TOKEN}"}).json()
    routes = [(method, path) for path, methods in schema["paths"].items() for method in methods]
    assert len(routes) > 12
    for method, path in [*routes, ("get", "/"), ("get", "/docs"), ("get", "/page/main.js")]:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}):
            status = httpx.request(
                method, server_url + path.format(name="scenes", key="0" * 16), headers=headers
            ).status_code
            assert status == (200 if path == "/api/health" else 401), path


def test_the_link_becomes_a_strict_cookie_and_other_sites_are_refused(server_url):
    with httpx.Client(base_url=server_url) as browser:
        response = browser.get("/", params={"token": WRITE_TOKEN, "c": "scenes"})
        assert response.headers["location"] == "/?c=scenes"
        assert {"httponly", "samesite=strict"} <= set(response.headers["set-cookie"].lower().split("; "))
        assert browser.get("/api/collections").status_code == 200
        assert browser.get("/api/collections", headers={"Origin": "http://other.invalid"}).status_code == 403
        assert browser.get("/api/collections", headers={"Host": "other.invalid"}).status_code == 400


def test_add_relabel_and_delete_require_the_write_token(client, writable_collection, tmp_path):
    images, reader = f"/api/collections/{writable_collection.name}/images", {"Authorization": f"Bearer {READ_TOKEN}"}
    scan = write_dicom(tmp_path / "scan", generate_scene(70)[..., 0], PatientID="P-4711").read_bytes()
    assert client.post(images, files={"image": scan}, headers=reader).status_code == 403
    (key,) = client.post(images, files={"image": ("../scan", scan)}, data={"label": "new"}).json()["ids"]
    hit = client.post(
        f"/api/collections/{writable_collection.name}/search", files={"image": scan}, headers=reader
    ).json()["hits"][0]
    assert (hit["id"], hit["labels"], hit["fields"]["modality"]) == (key, ["new"], "CR")
    assert client.get(f"{images}/{key}/thumbnail").content.startswith(b"\xff\xd8")
    assert client.patch(f"{images}/{key}", json={"labels": []}, headers=reader).status_code == 403
    assert client.delete(f"{images}/{key}", headers=reader).status_code == 403
    changed = client.patch(f"{images}/{key}", json={"labels": ["old"], "fields": {"age": 3}}).json()
    assert (changed["labels"], changed["fields"]["age"]) == (["old"], 3)
    assert client.delete(f"{images}/{key}").json() == {"deleted": 1}
    assert (client.get(f"{images}/{key}").status_code, writable_collection.count()) == (404, 160)


@pytest.mark.parametrize(
    ("image", "params", "status", "cause"),
    [
        (b"plain text", {}, 400, "not an image"),
        (encode_jpeg(generate_scene(0))[:900], {}, 400, "truncated"),
        (encode_jpeg(generate_scene(0)), {"region": "150,150,100,100"}, 400, "not inside the image"),
        (encode_jpeg(generate_scene(0)), {"region": "1,2,3"}, 400, "four whole numbers"),
        (encode_jpeg(generate_scene(0)), {"filter": "agee=3"}, 400, 'no field "agee"'),
        (encode_jpeg(generate_scene(0)), {"k": 10**9}, 400, "k must be"),
        (encode_jpeg(generate_scene(0)), {"k": "many"}, 422, "k: "),
        (encode_jpeg(generate_scene(0)), {"effort": "nan"}, 400, "effort"),
        (None, {}, 400, "multipart field"),
        (None, {"id": "0" * 16}, 404, "no image"),
    ],
    ids=range(10),
)
def test_invalid_requests_return_the_cause(client, shared_collection, image, params, status, cause):
    response = post_search(client, shared_collection, image, **params)
    assert response.status_code == status, response.text
    assert cause in response.json()["detail"], response.text


def test_a_path_from_a_client_is_never_opened(client, shared_collection, scene_directory):
    path = str(scene_directory / "moss/0.jpg")
    for key in ("id", "like", "unlike"):
        assert (
            "is not an image's id"
            in post_search(client, shared_collection, **{key: path}, text="moss").json()["detail"]
        )
    assert client.post("/api/collections/scenes/search", data={"image": path}).status_code == 422


def test_a_body_past_the_limit_is_refused(client, shared_collection):
    chunks = (b" " * 100_000 for _ in range(12))
    url, kind = f"/api/collections/scenes/images/{'0' * 16}", {"Content-Type": "application/json"}
    assert client.patch(url, content=chunks, headers=kind).status_code == 413
    assert "limit of 1 MiB" in client.patch(url, content=b" " * 1_200_000, headers=kind).json()["detail"]


def test_markup_stays_text_in_solr_and_in_exports(client, writable_collection):
    ids = writable_collection.add(
        [generate_scene(80 + index) for index in range(len(MARKUP_LABELS))], labels=[[text] for text in MARKUP_LABELS]
    )
    for key, label in zip(ids, MARKUP_LABELS, strict=True):
        assert [
            hit["id"] for hit in post_search(client, writable_collection, filter=f"label={label}").json()["hits"]
        ] == [key]
        assert key in [hit["id"] for hit in post_search(client, writable_collection, text=label).json()["hits"]]
    export = post_search(client, writable_collection, filter="label==1+1", format="csv").content.decode("utf-8-sig")
    assert "'=1+1" in list(csv.reader(io.StringIO(export)))[1]


def test_searches_continue_during_a_rebuild(client, writable_collection):
    image = encode_jpeg(generate_scene(5, "slate"))
    before, statuses = post_search(client, writable_collection, image).json()["hits"][0]["id"], set()
    with ThreadPoolExecutor(1) as thread:
        rebuilding = thread.submit(writable_collection.rebuild)
        while not rebuilding.done():
            statuses.add(post_search(client, writable_collection, image).status_code)
        rebuilding.result()
    assert (statuses, post_search(client, writable_collection, image).json()["hits"][0]["id"]) == ({200}, before)
    assert 'visword_request_seconds_count{route="search",status="200"}' in client.get("/metrics").text


def test_the_server_returns_503_while_solr_is_down_and_recovers(shared_collection):
    state = LocalSolr(RuntimeConfig()).get_running_state()
    environment = os.environ | {"VISWORD_SOLR": state.url.replace("//", f"//{DEFAULT_USER}:{state.password}@")}
    headers = {"Authorization": f"Bearer {READ_TOKEN}"}
    with start_server(environment) as url, httpx.Client(base_url=url, headers=headers, timeout=60) as client:
        before = post_search(client, shared_collection, text="moss").json()
        LocalSolr(RuntimeConfig()).stop()
        try:
            response = post_search(client, shared_collection, text="moss")
            assert response.status_code == 503
            assert "retry-after" in response.headers
            assert client.get("/api/health").status_code == 503
        finally:
            LocalSolr(RuntimeConfig()).start()
        assert shared_collection.count() == 160
        assert post_search(client, shared_collection, text="moss").json() == before


def test_bulk_edits_history_undo_export_and_erase(client, fast_collection):
    ids = fast_collection.add(list(map(generate_scene, range(3))), labels="polyp", groups=["p1", "p1", "p2"])
    base, reader = f"/api/collections/{fast_collection.name}", {"Authorization": f"Bearer {READ_TOKEN}"}
    changes = {"add_labels": ["=ulcer"], "remove_labels": ["polyp"]}
    assert client.patch(f"{base}/images", params={"filter": "group=p1"}, json=changes).json() == {"updated": 2}
    assert client.delete(f"{base}/images").status_code == 400
    assert client.delete(f"{base}/images", params={"filter": "group=p2"}).json() == {"deleted": 1}
    history = client.get(f"{base}/history", params={"id": ids[2]}, headers=reader).json()["changes"]
    assert [change["action"] for change in history] == ["delete", "add"]
    assert [client.post(f"{base}/{route}", headers=reader).status_code for route in ("undo", "erase")] == [403, 403]
    assert client.post(f"{base}/undo").json()["undone"] == history[0]["id"]
    rows = csv.DictReader(io.StringIO(client.get(f"{base}/export").content.decode("utf-8-sig")))
    assert {row["id"]: row["label"] for row in rows} == dict(zip(ids, ["'=ulcer", "'=ulcer", "polyp"], strict=True))
    assert client.post(f"{base}/erase", json={"ids": ["/etc"]}).status_code == 400
    assert client.post(f"{base}/erase", json={"patient": "p1"}).json() == {"erased": 2}
    assert [record.id for record in fast_collection.records()] == ids[2:]


def test_only_the_write_token_gets_the_original(client, fast_collection, tmp_path):
    path = save_image(draw_text(generate_speckle(0), "DOE^JANE 1960", (10, 10), 20), tmp_path / "scan.png")
    (image_id,) = fast_collection.add(path)
    url, reader = (
        f"/api/collections/{fast_collection.name}/images/{image_id}/picture",
        {"Authorization": f"Bearer {READ_TOKEN}"},
    )
    assert client.get(url, params={"original": True}, headers=reader).status_code == 403
    responses = (client.get(url, headers=reader), client.get(url), client.get(url, params={"original": True}))
    assert [decode_image(response.content).pixels[14:30, 10:150].max() > 240 for response in responses] == [
        False,
        False,
        True,
    ]
    path.unlink()
    assert "needs its file" in client.get(url, params={"original": True}).json()["detail"]


def test_a_video_upload_says_which_frame_was_used(client, shared_collection, tmp_path):
    data = write_clip(tmp_path / "a.mp4", range(3)).read_bytes()
    assert [
        post_search(client, shared_collection, data, **params).json()["frame"] for params in ({}, {"frame": 2})
    ] == [0, 2]
