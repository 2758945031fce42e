"""Data stored in each released format opens with the same records and the same hits. Format 1 is commit 89b7349's."""

import gzip
import json
import tarfile
from base64 import b64decode
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import safetensors.numpy

from support.images import generate_scene, write_slice
from support.internals import get_index, get_store, list_generations
from visword import Collection, ViswordError
from visword.images.content import describe_file
from visword.metadata.provenance import Origin
from visword.solr.generations import Generations
from visword_ingest import ingest

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data" / "format-1"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())


def flatten_json(value, path=""):
    """Return the leaves of a JSON value by path, which `pytest.approx` can compare."""
    if not isinstance(value, dict | list) or not value:
        return {path: json.dumps(value) if isinstance(value, dict | list) else value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf: found for key, child in items for leaf, found in flatten_json(child, f"{path}/{key}").items()}


def read_backup(path):
    """Return the header and the image documents of a backup."""
    header, *documents, _ = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    return header, documents


def assert_records_match(run_cli, name, expected):
    (result,) = run_cli("search", "--filter", "label!=none", "-k", 1000, "-c", name, "--json").lines
    assert result["hits"] == expected["records"]


def assert_results_match(run_cli, name, results):
    assert len(results) >= 6
    for command, expected in results:
        (result,) = run_cli(*command, "-c", name, "--json").lines
        assert flatten_json(result) == pytest.approx(flatten_json(expected), abs=2e-3), command


@pytest.fixture
def restored(collection_factory):
    collection = collection_factory(None)
    collection.restore(FIXTURE_DIRECTORY / "backup.visword")
    return collection


def test_a_home_whose_migration_was_interrupted_opens_with_the_same_records_and_results(run_cli, tmp_path, monkeypatch):
    with tarfile.open(FIXTURE_DIRECTORY / "home.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("VISWORD_HOME", str(tmp_path))
    monkeypatch.chdir(FIXTURE_DIRECTORY)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Generations, "publish", mock.Mock(side_effect=KeyboardInterrupt))
            Collection().count()
        assert len(list_generations(Collection())) == 2
        assert_records_match(run_cli, "images", EXPECTED["home"])
        assert (Collection().info()["format"], len(list_generations(Collection()))) == (2, 1)
        assert_results_match(run_cli, "images", EXPECTED["home"]["results"])
    finally:
        run_cli("solr", "stop")


def test_a_backup_opens_with_the_same_records_and_results(restored, run_cli):
    assert_records_match(run_cli, restored.name, EXPECTED["backup"])
    # The int8 network's output depends on the processor, so only queries by id are compared exactly.
    by_id = [result for result in EXPECTED["backup"]["results"] if not result[0][-1].endswith(".png")]
    assert_results_match(run_cli, restored.name, by_id)
    expected_hits = next(output["hits"] for command, output in EXPECTED["backup"]["results"] if "query.png" in command)
    hit_ids = {hit.id for hit in restored.search(FIXTURE_DIRECTORY / "query.png")}
    assert len(hit_ids & {hit["id"] for hit in expected_hits}) >= 8
    assert restored.annotate(FIXTURE_DIRECTORY / "outlier.png").unknown


def test_a_new_backup_has_the_released_keys_and_values(restored, tmp_path):
    restored.annotate(next(restored.records()))  # refits the annotator and stores it again
    restored.backup(tmp_path / "new.visword")
    (old_header, old_documents), (new_header, new_documents) = (
        read_backup(path) for path in (FIXTURE_DIRECTORY / "backup.visword", tmp_path / "new.visword")
    )
    for old, new in zip(old_documents, new_documents, strict=True):
        assert json.loads(new.pop("record")).items() < json.loads(old.pop("record")).items()
        assert old.items() < new.items()
    assert new_header.keys() == old_header.keys()
    assert new_header["arrays"] == old_header["arrays"]
    old_settings, new_settings = (json.loads(header["visword"]) for header in (old_header, new_header))
    assert new_settings == old_settings | {key: new_settings[key] for key in ("format", "generation", "token")}

    (old_note,), (new_note,) = old_header["notes"], new_header["notes"]
    old_annotator, new_annotator = (json.loads(note["record"]) for note in (old_note, new_note))
    assert new_annotator.pop("token") == new_settings["token"] != old_annotator.pop("token")
    assert flatten_json(new_annotator) == pytest.approx(flatten_json(old_annotator), abs=0.05)
    old_arrays, new_arrays = (safetensors.numpy.load(b64decode(note["arrays"])) for note in (old_note, new_note))
    assert new_arrays.keys() == old_arrays.keys()


def test_the_file_fingerprint_is_the_released_one():
    """With another value, the first ingest after a migration would extract every file again."""
    file, (_, documents) = EXPECTED["file"], read_backup(FIXTURE_DIRECTORY / "backup.visword")
    records = (json.loads(document["record"]) for document in documents)
    record = next(record for record in records if record["path"].endswith(f"/{file['name']}"))
    status = SimpleNamespace(st_size=file["size"], st_mtime_ns=file["mtime_ns"])
    assert describe_file(record["path"], status).fingerprint == record["file_stamp"]


def test_the_released_row_fingerprints_tell_manifest_values_from_manual_ones(restored):
    origins = {
        Path(entry.record.path).name: {layer.origin for layer in entry.provenance.layers}
        for entry in get_index(restored).reader.scan_metadata()
        if entry.record.frame is None
    }
    assert Origin.UNKNOWN in origins.pop("0.jpg")
    assert list(origins.values()) == [{Origin.MANIFEST}] * 47


def test_a_backup_of_format_2_opens_with_its_history_and_removed_images(collection_factory, run_cli, tmp_path):
    directory, collection = FIXTURE_DIRECTORY.with_name("format-2"), collection_factory(None)
    expected = json.loads((directory / "expected.json").read_text())
    collection.restore(directory / "backup.visword")
    assert_records_match(run_cli, collection.name, expected)
    assert_results_match(run_cli, collection.name, expected["results"])
    assert [change.to_json() for change in collection.history()] == expected["history"]
    assert collection.count(filters=["group=1000001"]) == 1
    assert [collection.undo().images for _ in range(2)] == [1, 1]
    assert collection.count() == len(expected["records"]) + 2
    write_slice(tmp_path / "erased.dcm", 0, PatientID="1000002", IssuerOfPatientID="A")
    assert ingest(collection, tmp_path).left_out == 1


def test_a_released_path_has_the_same_id(restored):
    stills = [record for record in EXPECTED["backup"]["records"] if "frame" not in record]
    assert [restored.get(record["path"]).id for record in stills] == [record["id"] for record in stills]


def test_a_backup_of_named_arrays_without_a_metric_opens(collection_factory):
    """It holds scenes 0 and 1 of each class, under `extractors:mean_colour` and `salient`."""
    collection = collection_factory(None)
    collection.restore(FIXTURE_DIRECTORY.with_name("format-1.visword"))
    hit = collection.search(generate_scene(1, "moss"))[0]
    assert (collection.count(), hit.path, hit.labels, hit.fields) == (8, "moss-1", ["moss"], {"age": 21})
    assert hit.score > 0.99
    assert collection.annotate(generate_scene(1, "moss")).labels[0].label == "moss"


def test_a_collection_of_a_later_format_is_refused(writable_collection):
    store = get_store(writable_collection)
    store.add_documents([{"id": "settings", "kind": "meta", "record": '{"format": 3}'}])
    store.commit()
    with pytest.raises(ViswordError, match=r"has format 3.*upgrade visword"):
        writable_collection.count()
