"""The `visword` command. Each command imports its dependencies when it runs, so that `--help` is fast."""

import atexit
import gc
import logging
import sys

import typer

from visword.errors import ViswordError
from visword.runtime.defaults import STARTUP_GC_THRESHOLD
from visword_app.cli import annotate, collections, compare, edit, evaluate, ingest, search, server
from visword_app.cli.options import EXIT_FAILURE, SolrUrl

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for module in (ingest, search, compare, annotate, evaluate, edit, collections, server):
    app.add_typer(module.app)


@app.callback()
def store_global_options(context: typer.Context, solr: SolrUrl = None) -> None:
    """Search your own images by example.

    Start with `visword ingest FOLDER`, then `visword search IMAGE` or `visword serve`.
    """
    context.obj = solr


def main() -> None:
    """Run the command line. An expected error becomes one line on standard error."""
    gc.set_threshold(STARTUP_GC_THRESHOLD)
    atexit.register(gc.freeze)  # skips the collection at exit
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # cron's locale may be ASCII
    for name in ("visword", "visword_ingest"):
        logging.getLogger(name).addHandler(logging.StreamHandler())
        logging.getLogger(name).setLevel(logging.INFO)
    try:
        app(prog_name="visword")
    except (ViswordError, OSError) as error:
        from visword_app.cli.output import print_warning

        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print_warning(f"visword: {cause}")
        sys.exit(EXIT_FAILURE)
