"""Tests run against a real Solr, which visword installs and starts in a temporary home."""

import itertools
import json
import os

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from support.images import write_scenes
from support.processes import start_server
from support.workers import FAST_RECIPE, extract_in_process
from visword import Collection, RuntimeConfig
from visword.solr.client import SolrClient
from visword.solr.server import LocalSolr
from visword_app.cli import app
from visword_ingest import ingest

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

_collection_numbers = itertools.count()


@pytest.fixture(scope="session", autouse=True)
def config(tmp_path_factory):
    """The configuration of the temporary home. It is in the environment, so that commands use it too."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("VISWORD_") and name != "VISWORD_CACHE"]:
            patch.delenv(name)
        patch.setenv("VISWORD_HOME", str(tmp_path_factory.mktemp("home")))
        session_config = RuntimeConfig()
        yield session_config
        LocalSolr(session_config).stop()


@pytest.fixture(scope="session")
def solr_client(config):
    return SolrClient(config)


@pytest.fixture
def collection_factory(solr_client):
    """Returns collections with unused names, and drops them after the test."""
    created = []

    def create_collection(recipe="salient", **options):
        created.append(Collection(f"test{next(_collection_numbers)}", recipe=recipe, **{"solr": solr_client} | options))
        return created[-1]

    yield create_collection
    for collection in created:
        if collection.exists():
            collection.drop()


@pytest.fixture(scope="session")
def scene_directory(tmp_path_factory):
    """4 classes of 40 images, with `labels.csv`."""
    return write_scenes(tmp_path_factory.mktemp("scenes"), 40)


@pytest.fixture(scope="session")
def shared_collection(solr_client, scene_directory):
    """The scenes under the salient recipe. Tests must not change it."""
    collection = Collection("scenes", recipe="salient", solr=solr_client)
    ingest(collection, scene_directory, manifest=scene_directory / "labels.csv")
    return collection


@pytest.fixture(scope="session")
def backup_path(shared_collection, tmp_path_factory):
    path = tmp_path_factory.mktemp("backup") / "scenes.visword"
    shared_collection.backup(path)
    return path


@pytest.fixture
def writable_collection(collection_factory, backup_path):
    """A copy of `shared_collection` for one test."""
    collection = collection_factory()
    collection.restore(backup_path)
    return collection


@pytest.fixture
def run_cli():
    """Runs the command line in this process. With `--json`, the result's `lines` are parsed."""

    def invoke_app(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        result.lines = [json.loads(line) for line in result.stdout.splitlines()] if "--json" in arguments else None
        return result

    return invoke_app


@pytest.fixture(scope="session")
def server_url(shared_collection):
    with start_server() as url:
        yield url


@pytest.fixture
def extracted_paths():
    """Jobs extract in this process. It is the list of the files that they have extracted."""
    with extract_in_process() as paths:
        yield paths


@pytest.fixture
def fast_collection(collection_factory, extracted_paths):
    """A new collection with a trivial recipe, for tests of metadata."""
    return collection_factory(FAST_RECIPE)
