"""The commands `serve` and `solr`."""

from typing import TYPE_CHECKING, Annotated

import typer

from visword_app.cli.options import Device, JsonFlag, ModelPath, SolrUrl, build_config
from visword_app.cli.output import print_json, print_line, print_result

if TYPE_CHECKING:
    from visword.solr.server import LocalSolr

DEFAULT_PORT = 8470

app = typer.Typer()
solr_app = typer.Typer(
    no_args_is_help=True, help="Control the managed Solr. Other commands start it when they need it."
)
app.add_typer(solr_app, name="solr")


@app.command("serve")
def serve_http(
    context: typer.Context,
    port: Annotated[int, typer.Option("--port", min=0, max=65535, help="0 selects a free one.")] = DEFAULT_PORT,
    host: Annotated[
        str, typer.Option("--host", help="The address to listen on. Beyond loopback, put a TLS proxy in front.")
    ] = "127.0.0.1",
    allowed_hosts: Annotated[
        list[str] | None,
        typer.Option("--allow-host", metavar="NAME", help="A further name by which clients reach it. Repeatable."),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--collection", "-c", metavar="NAME", help="The collection that the link opens.")
    ] = None,
    model: ModelPath = None,
    device: Device = None,
    solr: SolrUrl = None,
) -> None:
    """Serve the web page and the HTTP API. The tokens are VISWORD_TOKEN and VISWORD_READ_TOKEN, or generated."""
    from visword_app.http.server import run_server

    run_server(build_config(context, solr, model, device), host, port, allowed_hosts or [], name)


@solr_app.command("start")
def start_solr(as_json: JsonFlag = False) -> None:
    """Start it, and install it first if necessary."""
    _create_server().start()
    show_status(as_json)


@solr_app.command("stop")
def stop_solr(as_json: JsonFlag = False) -> None:
    """Stop it. The collections stay on disk."""
    stopped = _create_server().stop()
    print_result(as_json, {"stopped": stopped}, "Solr has stopped" if stopped else "Solr was not running")


@solr_app.command("status")
def show_status(as_json: JsonFlag = False) -> None:
    """Report whether it is running, and where."""
    server = _create_server()
    state = server.get_running_state()
    url, pid = (state.url, state.pid) if state else (None, None)
    status = f"Solr is running at {url} (process {pid})" if state else "Solr is not running"
    print_result(
        as_json,
        {"running": bool(state), "url": url, "pid": pid, "folder": str(server.directory)},
        f"{status}; its data is in {server.directory}",
    )


@solr_app.command("ui")
def show_admin_login(as_json: JsonFlag = False) -> None:
    """Print the URL of its admin dashboard, and the login."""
    from visword.solr.security import DEFAULT_USER

    state = _create_server().start()
    login = {"url": f"{state.url}/", "user": DEFAULT_USER, "password": state.password}
    if as_json:
        print_json(login)
    else:
        for key, value in login.items():
            print_line(f"{key:<10}{value}")


def _create_server() -> "LocalSolr":
    from visword.runtime.config import load_config
    from visword.solr.server import LocalSolr

    return LocalSolr(load_config())
