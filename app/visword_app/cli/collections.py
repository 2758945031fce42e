"""The commands that inspect, export, back up and drop collections."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import visword
from visword.runtime.defaults import DEFAULT_COLLECTION_NAME
from visword_app.cli.options import (
    CollectionName,
    Filters,
    JsonFlag,
    ReplicaCount,
    ShardCount,
    SolrUrl,
    Text,
    build_config,
    open_collection,
)
from visword_app.cli.output import print_json, print_line, print_result, print_table

MAX_LISTED_LABELS = 20

app = typer.Typer()

BackupPath = Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False)]


@app.command("info")
def show_info(
    context: typer.Context,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Describe a collection."""
    info = open_collection(context, name, solr).info()
    if as_json:
        print_json(info)
        return
    labels = [f"{label} ({count:,})" for label, count in info["labels"].items()]
    if len(labels) > MAX_LISTED_LABELS:
        labels[MAX_LISTED_LABELS:] = ["…"]
    for key, value in {**info, "labels": ", ".join(labels), "fields": ", ".join(info["fields"])}.items():
        print_line(f"{key:<12}{value}")


@app.command("list")
def list_collections(context: typer.Context, solr: SolrUrl = None, as_json: JsonFlag = False) -> None:
    """List the collections."""
    summaries = visword.collections(config=build_config(context, solr))
    if as_json:
        print_json({"collections": summaries})
    elif summaries:
        print_table(["Collection", "Images", "Recipe"], [list(summary.values()) for summary in summaries])
    else:
        print_line("No collections yet; make one with `visword ingest FOLDER`")


@app.command("facets")
def show_facets(
    context: typer.Context,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    text: Text = None,
    filters: Filters = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Count the images that have each label and each field's values."""
    facets = open_collection(context, name, solr).facets(text=text, filters=filters or ())
    if as_json:
        print_json(facets)
    else:
        rows = [(field, value, count) for field, counts in facets.items() for value, count in counts.items()]
        print_table(["Field", "Value", "Images"], rows)


@app.command("export")
def export_images(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False, help="Ending in .csv, .xlsx or .parquet.")],
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    filters: Filters = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a row per image. Edit the file and ingest it with --manifest, and only the edited cells change."""
    count = open_collection(context, name, solr).export(path, filters=filters or ())
    print_result(as_json, {"images": count, "file": str(path)}, f"{name}: {count:,} images written to {path}")


@app.command("drop")
def drop_collection(
    context: typer.Context,
    name: CollectionName,
    confirmed: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Only a terminal is asked.")] = False,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Delete a whole collection, with the labels that were entered into it. The files stay."""
    collection = open_collection(context, name, solr)
    if sys.stdin.isatty() and not confirmed and collection.exists():
        typer.confirm(f'Delete the collection "{name}"?', abort=True, err=True)
    collection.drop()
    print_result(as_json, {"dropped": name}, f"{name}: dropped")


@app.command("backup")
def back_up_collection(
    context: typer.Context,
    path: BackupPath,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a whole collection to one file."""
    count = open_collection(context, name, solr).backup(path)
    print_result(as_json, {"images": count, "file": str(path)}, f"{name}: {count:,} images written to {path}")


@app.command("restore")
def restore_collection(
    context: typer.Context,
    path: BackupPath,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    shards: ShardCount = None,
    replicas: ReplicaCount = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Create a collection from a backup, on any machine or cluster."""
    collection = visword.Collection(name, shards=shards, replicas=replicas, config=build_config(context, solr))
    collection.restore(path)
    info = collection.info()
    print_result(as_json, info, f"{name}: {info['images']:,} images restored")
