import gzip
import json
import random

import pytest

from support.images import write_clip, write_still
from support.internals import list_frame_labels, list_generations
from support.workers import FAST_RECIPE
from visword import InputError, ViswordError
from visword_ingest import ingest


def hits(collection, query):
    return [hit.to_json() for hit in collection.search(query, 20)]


def test_a_restored_backup_gives_the_same_hits(shared_collection, writable_collection, backup_path, scene_directory):
    assert hits(writable_collection, scene_directory / "moss/3.jpg") == hits(
        shared_collection, scene_directory / "moss/3.jpg"
    )
    assert writable_collection.thumbnail(scene_directory / "moss/3.jpg") == shared_collection.thumbnail(
        scene_directory / "moss/3.jpg"
    )
    with pytest.raises(InputError, match="already"):
        writable_collection.restore(backup_path)
    with pytest.raises(InputError, match="not a visword backup"):
        writable_collection.backup(scene_directory / "labels.csv")


def test_a_damaged_or_newer_backup_restores_nothing(collection_factory, backup_path, tmp_path):
    collection, path = collection_factory(), tmp_path / "copy"
    data, rng = backup_path.read_bytes(), random.Random(0)
    offsets = [*rng.sample(range(100, 3000), 6), len(data) // 2, len(data) - 6]
    header, _, rest = gzip.decompress(data).partition(b"\n")
    for damaged in (
        data[:-5000],
        gzip.compress(header + b'\n{"id": "0", "record": "[]"}\n' + rest, 1),
        gzip.compress(header.replace(b'"arrays":"', b'"arrays":"AAAA') + b"\n" + rest, 1),
        *(data[:offset] + bytes([data[offset] ^ 16]) + data[offset + 1 :] for offset in offsets),
    ):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="corrupt"):
            collection.restore(path)
    path.write_bytes(
        gzip.compress(gzip.decompress(backup_path.read_bytes()).replace(b'format\\":2', b'format\\":3'), 1)
    )
    with pytest.raises(ViswordError, match=r"has format 3.*upgrade visword"):
        collection.restore(path)
    assert list_generations(collection) == []


def test_a_backup_replaces_only_its_own_collections(writable_collection, backup_path, tmp_path):
    before = backup_path.read_bytes()
    with pytest.raises(InputError, match='is the backup of the collection "scenes"'):
        writable_collection.backup(backup_path)
    assert backup_path.read_bytes() == before
    assert [writable_collection.backup(tmp_path / "own") for _ in range(2)] == [160, 160]
    writable_collection.drop()
    writable_collection.add(write_still(tmp_path / "0.jpg", 0))
    with pytest.raises(InputError, match="backup of an earlier collection"):
        writable_collection.backup(tmp_path / "own")


def test_videos_that_a_backup_caught_half_written_are_completed(fast_collection, collection_factory, tmp_path):
    """A scan during an ingest can miss any frames, and still see the mark that their file is complete."""
    videos = [write_clip(tmp_path / f"{index}.mp4", range(5 * index, 5 * index + 5)) for index in range(2)]
    ingest(fast_collection, tmp_path)
    fast_collection.relabel(videos, "ulcer", frames=3)
    fast_collection.backup(path := tmp_path / "backup")
    header, *lines, _ = gzip.decompress(path.read_bytes()).splitlines()
    missed = {(str(videos[0]), 1), (str(videos[1]), 0)}
    records = (json.loads(json.loads(line)["record"]) for line in lines)
    kept = [
        line for line, record in zip(lines, records, strict=True) if (record["path"], record["frame"]) not in missed
    ]
    path.write_bytes(gzip.compress(b"\n".join([header, *kept, b'{"images":8}'])))
    (restored := collection_factory(FAST_RECIPE)).restore(path)
    assert (restored.count(), ingest(restored, tmp_path).added) == (8, 2)
    assert [list_frame_labels(restored, video) for video in videos] == [["", "", "", "ulcer", ""]] * 2
