"""The commands `compare` and `duplicates`."""

from pathlib import Path
from typing import Annotated

import typer

import visword
from visword.runtime.defaults import DEFAULT_COLLECTION_NAME, DEFAULT_DUPLICATE_THRESHOLD
from visword_app.cli.options import CollectionName, JsonFlag, SheetPath, SolrUrl, open_collection
from visword_app.cli.output import print_json, print_line, print_table

app = typer.Typer()


@app.command("compare")
def compare_images(
    a: Annotated[str, typer.Argument(metavar="A")],
    b: Annotated[str, typer.Argument(metavar="B")],
    grid: Annotated[
        int | None, typer.Option("--grid", help="Windows per side. [default: 5, fewer in tiny images]")
    ] = None,
    figure_path: Annotated[
        Path | None, typer.Option("--picture", metavar="PNG", dir_okay=False, help="Draw the similarity per window.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare two images of any sizes by adaptive local windows."""
    comparison = visword.compare(a, b, grid=grid)
    scores = comparison.to_json()
    if figure_path:
        from visword.reports.figures import draw_windows

        draw_windows(a, b, comparison.windows["cosine"], figure_path)
    if as_json:
        print_json(scores)
    else:
        rows = [(measure, score, scores["global"][measure]) for measure, score in scores["local"].items()]
        print_table(["Measure", "Local windows", "Global"], rows)


@app.command("duplicates")
def list_duplicates(
    context: typer.Context,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    threshold: Annotated[
        float, typer.Option("--threshold", help="From 0.5 to 1; a lower one admits copies that differ more.")
    ] = DEFAULT_DUPLICATE_THRESHOLD,
    sheet_path: SheetPath = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """List the groups of exact and near copies, first those whose labels disagree."""
    collection = open_collection(context, name, solr)
    groups = collection.duplicates(threshold=threshold)
    if as_json:
        print_json({"groups": [group.to_json() for group in groups]})
    else:
        conflict_count = sum(group.labels_disagree for group in groups)
        print_line(f"{len(groups):,} groups of copies; in {conflict_count:,} the labels disagree")
        rows = [
            (
                number,
                "exact" if group.exact else "near",
                "disagree" if group.labels_disagree else "",
                "; ".join(image.labels),
                image.location,
            )
            for number, group in enumerate(groups, 1)
            for image in group.images
        ]
        if rows:
            print_table(["Group", "Kind", "Check", "Labels", "Path"], rows)
    if sheet_path:
        from visword.reports.figures import draw_duplicates

        draw_duplicates(groups, collection.fetch_thumbnails, sheet_path)
