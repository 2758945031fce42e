"""The commands `ingest` and `rebuild`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import visword
import visword_ingest
from visword.metadata.presets import PRESETS
from visword.runtime.defaults import DEFAULT_COLLECTION_NAME, DEFAULT_FRAME_TIMEOUT
from visword_app.cli.options import (
    EXIT_PARTIAL_FAILURE,
    CollectionName,
    Device,
    JsonFlag,
    ModelPath,
    ReplicaCount,
    ShardCount,
    SolrUrl,
    WorkerCount,
    build_config,
    open_collection,
    parse_integers,
)
from visword_app.cli.output import print_result, print_warning, show_progress

MAX_LISTED_MISMATCHES = 10

app = typer.Typer()

RecipeName = Annotated[
    str | None, typer.Option("--recipe", metavar="NAME", help=f"{', '.join(PRESETS)}, or a TOML file.")
]


@app.command("ingest")
def ingest_sources(
    context: typer.Context,
    sources: Annotated[list[str] | None, typer.Argument(metavar="SOURCE...", help="Directories and files.")] = None,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    manifest: Annotated[
        Path | None,
        typer.Option(
            "--manifest",
            metavar="FILE",
            help="CSV, TSV, xlsx or Parquet with a path column, and label, group or others.",
        ),
    ] = None,
    dates: Annotated[
        Literal["dmy", "mdy"] | None,
        typer.Option("--dates", help="How to read a date like 01/02/2024 in the manifest."),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option("--encoding", metavar="NAME", help="The manifest's text encoding. [default: detected]")
    ] = None,
    kept_columns: Annotated[
        list[str] | None,
        typer.Option(
            "--keep-column", metavar="NAME", help="Store this column although it identifies patients. Repeatable."
        ),
    ] = None,
    recipe: RecipeName = None,
    sync: Annotated[
        bool, typer.Option("--sync", help="Also remove the images whose files were deleted from the sources.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="With --sync: even if a source looks unmounted.")] = False,
    readmit: Annotated[
        bool, typer.Option("--readmit", help="Also index the files that `delete` or `erase` took out.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Report what would be done, without changing anything.")
    ] = False,
    part: Annotated[
        str,
        typer.Option("--part", metavar="I/N", help="Take one partition of the files; other machines take the others."),
    ] = "1/1",
    skip_similar: Annotated[
        bool, typer.Option("--skip-similar", help="Leave out frames that repeat the previous one.")
    ] = False,
    report_path: Annotated[
        Path | None,
        typer.Option(
            "--report", metavar="CSV", dir_okay=False, help="Write the refused and skipped files, and unmatched rows."
        ),
    ] = None,
    no_thumbnails: Annotated[
        bool, typer.Option("--no-thumbnails", help="Store no thumbnails in a new collection.")
    ] = False,
    shards: ShardCount = None,
    replicas: ReplicaCount = None,
    workers: WorkerCount = None,
    timeout: Annotated[
        float, typer.Option("--timeout", metavar="SECONDS", help="Fail a file when one frame takes this long.")
    ] = DEFAULT_FRAME_TIMEOUT,
    model: ModelPath = None,
    device: Device = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Index images, DICOM, video, volumes and slides. Run it again to index new, changed and moved files.

    A new collection gets the recipe deep, unless --recipe names another. Without a manifest, an image's label is
    its subdirectory.
    """
    partition_number, partition_count = parse_integers(part, "--part", "I/N", count=2, separator="/")
    collection = visword.Collection(
        name,
        recipe=recipe,
        thumbnails=False if no_thumbnails else None,
        shards=shards,
        replicas=replicas,
        config=build_config(context, solr, model, device),
    )
    with show_progress("Indexing") as progress:
        report = visword_ingest.ingest(
            collection,
            sources or [],
            manifest=manifest,
            dates=dates,
            encoding=encoding,
            keep_columns=kept_columns or (),
            sync=sync,
            force=force,
            readmit=readmit,
            dry_run=dry_run,
            part=(partition_number, partition_count),
            skip_similar=skip_similar,
            workers=workers,
            timeout=timeout,
            progress=progress,
        )
    for note in report.notes:
        print_warning(f"{manifest}: {note}")
    for path, reason in (*report.failed, *report.damaged):
        print_warning(f"{path}: {reason}")
    _print_mismatches([f"{path}: skipped: {reason}" for path, reason in report.skipped_files])
    _print_mismatches([f"{manifest}, line {line}: {path}: {reason}" for line, path, reason in report.rows_without_file])
    _print_mismatches([f"{path}: no row in {manifest}" for path in report.files_without_row])
    print_result(as_json, report.to_json(), f"{name}{' (dry run)' if dry_run else ''}: {_format_counts(report)}")
    if report.manual_values:
        outcome = (
            "would change or leave the results" if dry_run else "changed or left the results (see `visword history`)"
        )
        print_warning(f"Manual values that {outcome}: {report.manual_values:,}")
    if report_path:
        report_path.write_bytes(report.to_csv())
    if report.failed or report.damaged:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)


def _print_mismatches(lines: list[str]) -> None:
    for line in lines[:MAX_LISTED_MISMATCHES]:
        print_warning(line)
    if len(lines) > MAX_LISTED_MISMATCHES:
        print_warning(f"and {len(lines) - MAX_LISTED_MISMATCHES} more; --report lists them all")


def _format_counts(report: "visword_ingest.Report") -> str:
    counts = {
        "added": report.added,
        "updated": report.updated,
        "moved": report.moved,
        "unchanged": report.unchanged,
        "removed": report.removed,
        "left out as deleted or erased": report.left_out,
        "refused": len(report.failed),
        "damaged": len(report.damaged),
        "skipped": report.skipped,
    }
    return ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count or outcome == "added")


@app.command("rebuild")
def rebuild_collection(
    context: typer.Context,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    recipe: RecipeName = None,
    reread: Annotated[
        bool, typer.Option("--reread", help="Extract features from the files again, even with the same extractors.")
    ] = False,
    workers: WorkerCount = None,
    model: ModelPath = None,
    device: Device = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a new vocabulary, or change the recipe. Searches and writes continue meanwhile."""
    collection = open_collection(context, name, solr, model, device)
    visword_ingest.rebuild(collection, recipe, reread=reread, workers=workers)
    info = collection.info()
    print_result(as_json, info, f"{name}: {info['images']:,} images, recipe {info['recipe']}, {info['words']:,} words")
