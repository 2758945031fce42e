"""The managed Solr: one cloud-mode node on loopback, which outlives the command that starts it."""

import contextlib
import json
import logging
import os
import secrets
import socket
import subprocess
import threading
from http import HTTPStatus
from pathlib import Path

import psutil
import urllib3

from visword.errors import UnavailableError
from visword.runtime.config import RuntimeConfig
from visword.runtime.files import open_atomic
from visword.runtime.polling import wait_until
from visword.runtime.processes import get_detach_options
from visword.solr.install import ensure_installation, get_java_path, get_solr_directory
from visword.solr.jvm import build_jvm_options
from visword.solr.security import DEFAULT_USER, build_auth_headers, store_credentials
from visword.solr.server_state import HOST, STOP_PORT_OFFSET, ZOOKEEPER_PORT_OFFSET, ServerState, create_server_state

START_TIMEOUT = 180  # seconds
STOP_TIMEOUT = 60
_PROBE_TIMEOUT = 5
_PORTS = range(20_000, 30_000)  # below the ephemeral range
_HIDDEN_VARIABLE_PREFIXES = ("SOLR_", "ZK_", "VISWORD_")  # Solr reads the first two, and the last may hold secrets

logger = logging.getLogger(__name__)


class LocalSolr:
    """The Solr node whose data is in `config.home`."""

    def __init__(self, config: RuntimeConfig) -> None:
        self.directory = config.home / "solr"
        self._config = config
        self._log_directory = self.directory / "logs"
        self._state_path = self.directory / "server.json"
        self._options_path = self.directory / "java.args"

    def get_running_state(self) -> ServerState | None:
        """Return the server's state, or None unless it is running."""
        state = self._load_state()
        return state if state.is_ready and self._find_process(state) else None

    def start(self) -> ServerState:
        """Start the server unless it is running, and return its state."""
        if (state := self.get_running_state()) and not _has_zookeeper_exited(state):
            return state
        with self._acquire_lock():
            state = self._load_state()
            if state.is_ready and self._find_process(state) and _has_zookeeper_exited(state):
                logger.info("Solr's ZooKeeper has stopped, as it does when the disk is full")
                self._stop_process(state, _PROBE_TIMEOUT)
            if not self._find_process(state):
                self._launch_process(state)
            if not state.is_ready:  # also if the process that launched it was killed while waiting
                self._wait_until_ready(state)
            return state

    def stop(self) -> bool:
        """Stop the server, and return whether it was running."""
        with self._acquire_lock():
            return self._stop_process(self._load_state(), STOP_TIMEOUT)

    def clear_logs(self) -> None:
        """Empty the log files. The server appends to them, so it can keep running."""
        for path in self._log_directory.glob("*.log*"):
            os.truncate(path, 0)

    def _stop_process(self, state: ServerState, timeout: float) -> bool:
        if not (process := self._find_process(state)):
            return False
        try:
            with socket.create_connection((HOST, state.stop_port), timeout=_PROBE_TIMEOUT) as connection:
                connection.sendall(f"{state.stop_key}\r\nstop\r\n".encode())
        except OSError:
            process.terminate()
        if not wait_until(lambda: not self._find_process(state), timeout):
            process.kill()
            wait_until(lambda: not self._find_process(state), STOP_TIMEOUT)
        return True

    def _acquire_lock(self) -> contextlib.AbstractContextManager[object]:
        from filelock import FileLock

        self.directory.mkdir(parents=True, exist_ok=True)
        self.directory.chmod(0o700)
        return FileLock(self.directory / "server.lock")  # the kernel releases it, so it is never stale

    def _load_state(self) -> ServerState:
        try:
            return ServerState.model_validate_json(self._state_path.read_bytes())
        except FileNotFoundError:
            return create_server_state()

    def _save_state(self, state: ServerState) -> None:
        with open_atomic(self._state_path, private=True) as file:
            file.write(state.model_dump_json().encode())

    def _find_process(self, state: ServerState) -> psutil.Process | None:
        # After a reboot, the PID may belong to another program.
        with contextlib.suppress(psutil.Error):
            if state.pid and f"@{self._options_path}" in (process := psutil.Process(state.pid)).cmdline():
                return process
        return None

    def _launch_process(self, state: ServerState) -> None:
        prefix = ensure_installation(self._config)
        logger.info("Starting Solr")
        offsets = (0, STOP_PORT_OFFSET, ZOOKEEPER_PORT_OFFSET)
        while not state.port or not all(_is_port_free(state.port + offset) for offset in offsets):
            state.port = secrets.choice(_PORTS)
        for directory in (self.directory / "data", self._log_directory):
            directory.mkdir(exist_ok=True)
        solr_directory = get_solr_directory(prefix)
        # The options hold secrets, so they go in a file: every user of the machine can read a command line.
        with open_atomic(self._options_path, private=True) as file:
            options = self._build_jvm_options(state, solr_directory)
            file.write("\n".join(json.dumps(option, ensure_ascii=False) for option in options).encode())
        with (self._log_directory / "console.log").open("ab") as console:
            console.truncate(0)
            process = subprocess.Popen(
                [get_java_path(prefix), f"@{self._options_path}", "-jar", "start.jar", "--module=http"],
                cwd=solr_directory / "server",
                env={
                    name: value for name, value in os.environ.items() if not name.startswith(_HIDDEN_VARIABLE_PREFIXES)
                },
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                **get_detach_options(),
            )
        threading.Thread(target=process.wait, daemon=True).start()  # reaps it if it exits first
        state.pid, state.is_ready = process.pid, False
        self._save_state(state)

    def _build_jvm_options(self, state: ServerState, solr_directory: Path) -> list[str]:
        return build_jvm_options(state, solr_directory, self.directory, self._config.solr_heap)

    def _store_credentials(self, state: ServerState) -> bool:
        return store_credentials(state.zookeeper_address, state.password, state.zookeeper_password)

    def _wait_until_ready(self, state: ServerState) -> None:
        has_credentials = False

        def is_ready() -> bool:
            nonlocal has_credentials
            # ZooKeeper listens seconds before Solr does, so Solr never serves a request without authentication.
            has_credentials = has_credentials or self._store_credentials(state)
            if has_credentials and _requires_login(state):
                return True
            if not self._find_process(state):
                raise UnavailableError(
                    f"Solr exited during startup; check the free disk space, and see the logs in {self._log_directory}"
                )
            return False

        if not wait_until(is_ready, START_TIMEOUT):
            raise UnavailableError(
                f"Solr was not ready after {START_TIMEOUT} s; see {self._log_directory / 'solr.log'}, "
                "then run `visword solr stop` and retry"
            )
        state.is_ready = True
        self._save_state(state)


def _is_port_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def _has_zookeeper_exited(state: ServerState) -> bool:
    """Return whether nothing listens on the port of the embedded ZooKeeper, which can stop while Solr keeps running."""
    port = state.port + ZOOKEEPER_PORT_OFFSET
    if not _is_port_free(port):  # tested first, because ZooKeeper logs every connection that sends nothing
        return False
    with socket.socket() as connection:
        return connection.connect_ex((HOST, port)) != 0


def _requires_login(state: ServerState) -> bool:
    """Return whether Solr accepts a request with the password, and rejects one without."""

    def get_status(headers: dict[str, str]) -> int:
        url = f"{state.url}/admin/collections?action=LIST"
        return urllib3.request("GET", url, headers=headers, retries=False, timeout=_PROBE_TIMEOUT).status

    try:
        return (
            get_status(build_auth_headers(DEFAULT_USER, state.password)) == HTTPStatus.OK
            and get_status({}) == HTTPStatus.UNAUTHORIZED
        )
    except urllib3.exceptions.HTTPError:
        return False
