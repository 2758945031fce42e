"""The managed server's ports, process and secrets. Aliases are the keys of its `server.json`."""

import secrets
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

HOST = "127.0.0.1"
STOP_PORT_OFFSET = 1
ZOOKEEPER_PORT_OFFSET = 1000  # fixed by Solr
_SECRET_BYTES = 16


class ServerState(BaseModel):
    """No field has a default, so a missing stored key is an error and never a silently regenerated password."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, hide_input_in_errors=True)

    port: Annotated[int, Field(alias="port")]
    pid: Annotated[int, Field(alias="pid")]
    is_ready: Annotated[bool, Field(alias="ready")]
    password: Annotated[str, Field(alias="password", repr=False)]
    zookeeper_password: Annotated[str, Field(alias="zookeeper_password", repr=False)]
    stop_key: Annotated[str, Field(alias="stop_key", repr=False)]

    @property
    def url(self) -> str:
        """Solr's base URL."""
        return f"http://{HOST}:{self.port}/solr"

    @property
    def stop_port(self) -> int:
        """The port on which Jetty accepts `stop_key`."""
        return self.port + STOP_PORT_OFFSET

    @property
    def zookeeper_address(self) -> str:
        """`HOST:PORT` of the embedded ZooKeeper."""
        return f"{HOST}:{self.port + ZOOKEEPER_PORT_OFFSET}"


def create_server_state() -> ServerState:
    """Return the state of a server that has never run, with new secrets."""
    return ServerState(
        port=0,
        pid=0,
        is_ready=False,
        password=secrets.token_hex(_SECRET_BYTES),
        zookeeper_password=secrets.token_hex(_SECRET_BYTES),
        stop_key=secrets.token_hex(_SECRET_BYTES),
    )
