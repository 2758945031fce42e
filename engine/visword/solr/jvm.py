"""The JVM options of the managed Solr."""

from pathlib import Path

import psutil

from visword.solr.security import DEFAULT_USER
from visword.solr.server_state import HOST, ServerState

_MAX_DEFAULT_HEAP_MB = 2048
_DEFAULT_HEAP_FRACTION = 0.25  # of the machine's memory
_ZOOKEEPER_SESSION_TIMEOUT_MS = 10_000  # after a kill, the next process waits this long for the old session to expire


def build_jvm_options(state: ServerState, solr_directory: Path, server_directory: Path, heap: str | None) -> list[str]:
    """Return the options of a cloud-mode node with an embedded ZooKeeper, listening on loopback only.

    Args:
        state: Ports and secrets.
        solr_directory: The Solr distribution.
        server_directory: Parent of the `data` and `logs` directories.
        heap: Maximum heap size in Java's syntax, or None for the default.
    """
    cloud_package = "org.apache.solr.common.cloud"
    properties = {
        "jetty.home": solr_directory / "server",
        "solr.install.dir": solr_directory,
        "solr.solr.home": server_directory / "data",
        "solr.logs.dir": server_directory / "logs",
        "solr.log.level": "WARN",  # INFO writes every query to disk
        "solr.log.muteconsole": "true",
        "solr.host.bind": HOST,
        "solr.host.advertise": HOST,
        "solr.port.listen": state.port,
        "STOP.HOST": HOST,
        "STOP.PORT": state.stop_port,
        "STOP.KEY": state.stop_key,
        "zkACLProvider": f"{cloud_package}.DigestZkACLProvider",
        "zkCredentialsProvider": f"{cloud_package}.DigestZkCredentialsProvider",
        "zkCredentialsInjector": f"{cloud_package}.VMParamsZkCredentialsInjector",
        "zkDigestUsername": DEFAULT_USER,
        "zkDigestPassword": state.zookeeper_password,
        "zookeeper.admin.enableServer": "false",
        "solr.zookeeper.client.timeout": _ZOOKEEPER_SESSION_TIMEOUT_MS,
        "zkClientTimeout": _ZOOKEEPER_SESSION_TIMEOUT_MS,
        "solr.zookeeper.server.enabled": "true",
        "user.timezone": "UTC",
    }
    default_heap_mb = min(_MAX_DEFAULT_HEAP_MB, int(_DEFAULT_HEAP_FRACTION * psutil.virtual_memory().total) >> 20)
    return [
        "-Xms256m",
        f"-Xmx{heap or f'{default_heap_mb}m'}",
        "-XX:+UseParallelGC",
        "-XX:+ExitOnOutOfMemoryError",
        "--add-modules=jdk.incubator.vector",
        "--enable-native-access=ALL-UNNAMED",
        *(f"-D{name}={value}" for name, value in properties.items()),
    ]
