import subprocess
import threading
import time

import pytest

from support.images import generate_scene
from support.internals import list_generations
from support.processes import build_command
from visword import Collection
from visword.indexing.rebuild import replace_generation
from visword.indexing.retraining import plan_retraining
from visword.solr.generations import ConcurrentRebuildError
from visword_ingest import ingest


def test_growth_retrains_the_vocabulary(collection_factory, scene_directory):
    collection = collection_factory()
    collection.add(generate_scene(0, size=(8, 8)))
    before = collection.info()
    ingest(collection, scene_directory)
    assert before["words"] < 50
    assert collection.info()["words"] == 400
    assert collection.count() == 161
    assert list_generations(collection) == [collection.info()["generation"]]


def test_searches_continue_and_no_write_is_lost_during_a_rebuild(writable_collection, scene_directory):
    other, stop = Collection(writable_collection.name), threading.Event()
    records_to_modify = list(writable_collection.records(filters=["label!=sand"]))
    added, deleted, relabelled, errors = [], [], [], []

    def repeat_until_stopped(action):
        while not stop.is_set():
            try:
                action()
            except Exception as error:
                errors.append(error)

    def write():
        added.extend(other.add(generate_scene(1000 + len(added))))
        if len(records_to_modify) > 1:
            deleted.append(records_to_modify.pop().id)
            other.delete(deleted[-1])
            relabelled.append(records_to_modify.pop().id)
            other.relabel(relabelled[-1], "seen")

    def read():
        assert other.search(scene_directory / "sand/0.jpg")[0].score > 0.9999

    threads = [threading.Thread(target=repeat_until_stopped, args=[action]) for action in (write, read)]
    for thread in threads:
        thread.start()
    writable_collection.rebuild()
    writable_collection.rebuild()
    stop.set()
    for thread in threads:
        thread.join()
    records = {record.id: record for record in writable_collection.records()}
    assert errors == []
    assert len(added) > 2
    assert (set(added) - set(records), set(deleted) & set(records)) == (set(), set())
    assert {records[key].labels[0] for key in relabelled} == {"seen"}


def test_a_rebuild_killed_while_the_collection_is_read_only_needs_no_repair(writable_collection):
    script = (
        "import os, sys, visword, visword.solr.generations as g;"
        "g.Generations.publish = lambda *_: os._exit(9);"
        "visword.Collection(sys.argv[1]).rebuild()"
    )
    assert subprocess.run([build_command()[0], "-c", script, writable_collection.name]).returncode == 9
    assert writable_collection.writer.alias.generations.is_read_only(writable_collection.info()["generation"])
    began = time.monotonic()
    writable_collection.add(generate_scene(500))
    assert (writable_collection.count(), len(list_generations(writable_collection))) == (161, 1)
    assert time.monotonic() - began < 50  # not by waiting for the lease to end


def test_only_one_rebuild_runs_at_a_time(writable_collection):
    def plan(old, entries):
        with pytest.raises(ConcurrentRebuildError, match="another job is rebuilding"):
            Collection(writable_collection.name).rebuild()
        return plan_retraining()(old, entries)

    before = writable_collection.info()["generation"]
    replace_generation(writable_collection.writer.alias, plan)
    assert writable_collection.info()["generation"] != before
    assert writable_collection.count() == 160
