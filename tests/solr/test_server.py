"""The managed Solr and SolrCloud, on real nodes."""

import json
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import urllib3
from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError

from support.images import generate_scene, write_scenes
from support.processes import run_command
from visword import Collection, RuntimeConfig, UnavailableError
from visword.runtime.polling import wait_until
from visword.runtime.processes import get_detach_options
from visword.solr.client import SolrClient
from visword.solr.install import get_java_path
from visword.solr.security import DEFAULT_USER
from visword.solr.server import LocalSolr
from visword_ingest import ingest


class JoiningNode(LocalSolr):
    """A further node, which uses the ZooKeeper and the passwords of the server with `cluster_state`."""

    def __init__(self, config, cluster_state):
        super().__init__(config)
        self._cluster_state = cluster_state
        self.directory.mkdir(parents=True)
        self._save_state(cluster_state.model_copy(update={"port": 0, "pid": 0, "is_ready": False}))

    def _build_jvm_options(self, state, solr_directory):
        options = super()._build_jvm_options(state, solr_directory)
        options.remove("-Dsolr.zookeeper.server.enabled=true")
        return [*options, f"-DzkHost={self._cluster_state.zookeeper_address}"]

    def _store_credentials(self, state):
        return True


def kill_server(server):
    process = psutil.Process(server.get_running_state().pid)
    process.kill()
    process.wait(30)


def build_cluster_url(*servers):
    return ",".join(
        server.start().url.replace("//", f"//{DEFAULT_USER}:{server.start().password}@") for server in servers
    )


def test_the_server_is_inaccessible_to_other_hosts_and_users(config, run_cli):
    (login,) = run_cli("solr", "ui", "--json").lines
    state = LocalSolr(RuntimeConfig()).get_running_state()
    process = psutil.Process(state.pid)
    listening = {
        connection.laddr.ip.removeprefix("::ffff:")
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    }
    assert listening == {"127.0.0.1"}
    url = f"{login['url']}admin/collections?action=LIST"
    for password, status in (("", 401), ("SolrRocks", 401), (login["password"], 200)):
        assert (
            urllib3.request("GET", url, headers=urllib3.make_headers(basic_auth=f"{DEFAULT_USER}:{password}")).status
            == status
        )
    assert not any(
        secret in " ".join(process.cmdline()) for secret in (state.password, state.stop_key, state.zookeeper_password)
    )
    assert stat.S_IMODE((config.home / "solr").stat().st_mode) == 0o700
    zookeeper = KazooClient(state.zookeeper_address)
    zookeeper.start()
    for attempt in (
        lambda: zookeeper.get("/security.json"),
        lambda: zookeeper.delete("/security.json"),
        lambda: zookeeper.set("/aliases.json", b"{}"),
    ):
        with pytest.raises(NoAuthError):
            attempt()
    zookeeper.stop()


def test_two_starts_share_a_server_and_a_kill_or_a_taken_port_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("VISWORD_HOME", str(tmp_path / "a home"))
    server = LocalSolr(RuntimeConfig())
    try:
        with ThreadPoolExecutor() as threads:
            first, second = threads.map(lambda _: json.loads(run_command("solr", "start", "--json").stdout), range(2))
        assert first == second
        collection = Collection(recipe="salient")
        ids = collection.add([generate_scene(index) for index in range(3)])
        port = server.get_running_state().port
        kill_server(server)
        with socket.create_server(("127.0.0.1", port + 1)):
            assert collection.search(generate_scene(2))[0].id == ids[2]
            collection.add(generate_scene(3))
        assert server.get_running_state().port != port
        assert collection.count() == 4
    finally:
        assert server.stop()
    assert server.get_running_state() is None


def test_a_cluster_gives_one_nodes_hits_even_with_a_node_killed_during_ingest(
    collection_factory, backup_path, writable_collection, scene_directory, config, tmp_path
):
    first = LocalSolr(config)
    second = JoiningNode(RuntimeConfig(home=tmp_path / "node"), first.start())
    cluster = SolrClient(config, build_cluster_url(second, first))
    replicated, unreplicated = (
        collection_factory(solr=cluster, shards=2, replicas=2),
        collection_factory(solr=cluster, shards=2),
    )
    try:
        replicated.restore(backup_path)
        unreplicated.restore(backup_path)
        new_directory = write_scenes(tmp_path / "new_directory", 30, start=100)
        ingest(
            replicated,
            new_directory,
            progress=lambda done, *_: done == 60 and second.get_running_state() and kill_server(second),
        )
        ingest(writable_collection, new_directory)
        assert (second.get_running_state(), replicated.count()) == (None, 280)
        for path in [*scene_directory.glob("*/1.jpg"), *new_directory.glob("*/101.jpg")]:
            assert [(hit.id, hit.score) for hit in replicated.search(path)] == [
                (hit.id, hit.score) for hit in writable_collection.search(path)
            ]
        with pytest.raises(UnavailableError):
            Collection(unreplicated.name, solr=SolrClient(config, build_cluster_url(first), retry_timeout=1)).search(
                scene_directory / "moss/0.jpg"
            )
    finally:
        for collection in (replicated, unreplicated):
            collection.drop()
        second.stop()
        # Until its ZooKeeper session expires, Solr would place the next test's collection on the killed node.
        assert wait_until(lambda: len(cluster.call_collections_api("CLUSTERSTATUS")["cluster"]["live_nodes"]) == 1, 60)


def test_windows_has_its_own_java_path_and_process_flags():
    assert get_java_path(Path("prefix"), "win32") == Path("prefix/Library/lib/jvm/bin/java.exe")
    assert get_detach_options("win32") == {"creationflags": 0x08000200}
