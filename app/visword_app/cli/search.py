"""The commands `search`, `explain` and `query`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import visword
from visword.metadata.boxes import Box, parse_box
from visword.ranking.rerankers.registry import list_reranker_names
from visword.runtime.defaults import DEFAULT_COLLECTION_NAME, DEFAULT_EFFORT, DEFAULT_HIT_COUNT
from visword_app.cli.images import QueryImages, describe_query_frame, run_queries
from visword_app.cli.options import (
    CollectionName,
    Device,
    Filters,
    JsonFlag,
    ModelPath,
    SheetPath,
    SolrUrl,
    Text,
    open_collection,
    report_usage_errors,
)
from visword_app.cli.output import print_json, print_line, print_table, print_warning

if TYPE_CHECKING:
    from visword.features.description import Entry

app = typer.Typer()

RegionText = Annotated[
    str | None, typer.Option("--region", metavar="X,Y,W,H", help="Only this part of the image, in its pixels.")
]
HitCount = Annotated[int, typer.Option("-k", min=1, help="Number of hits.")]


@app.command("search")
def search_images(
    context: typer.Context,
    images: QueryImages = None,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    k: HitCount = DEFAULT_HIT_COUNT,
    region: RegionText = None,
    text: Text = None,
    filters: Filters = None,
    like: Annotated[
        list[str] | None,
        typer.Option("--like", metavar="IMAGE", help="A further example for the same query. Repeatable."),
    ] = None,
    unlike: Annotated[
        list[str] | None, typer.Option("--unlike", metavar="IMAGE", help="A negative example. Repeatable.")
    ] = None,
    distinct: Annotated[bool, typer.Option("--distinct", help="One hit per group (patient, video or slide).")] = False,
    rerank: Annotated[
        str | None, typer.Option("--rerank", metavar="NAME", help=f"One of {', '.join(list_reranker_names())}.")
    ] = None,
    effort: Annotated[
        float, typer.Option("--effort", help="Above 1 misses fewer hits in a large collection; below 1 is faster.")
    ] = DEFAULT_EFFORT,
    frame: Annotated[
        int | None,
        typer.Option(
            "--frame",
            min=0,
            help="Which frame of a multi-frame file, from 0. [default: the first, or a volume's central slice]",
        ),
    ] = None,
    sheet_path: SheetPath = None,
    csv_path: Annotated[
        Path | None, typer.Option("--csv", metavar="FILE", dir_okay=False, help="Write the hits as CSV.")
    ] = None,
    model: ModelPath = None,
    device: Device = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the images most similar to each IMAGE, or those that match --text and --filter."""
    from visword.search.query import require_criteria

    with report_usage_errors():
        require_criteria(images, like, text, filters, usage="give an image, an id, --text or --filter")
    box = _parse_region(region)
    collection = open_collection(context, name, solr, model, device)
    positives, negatives = ([collection.describe(example) for example in examples or []] for examples in (like, unlike))

    def run_search(image: str) -> tuple["Entry | None", list[visword.Hit]]:
        is_whole = frame is None or (frame == 0 and not os.path.exists(image))  # an id takes no frame
        examples = (
            [collection.describe(image if is_whole else visword.Frame(image, frame or 0)), *positives]
            if images
            else positives
        )
        hits = collection.search(
            examples,
            k,
            unlike=negatives,
            region=box,
            text=text,
            filters=filters or (),
            rerank=rerank,
            effort=effort,
            distinct=distinct,
        )
        return next(iter(examples), None), hits

    results = []
    try:
        for image, (example, hits) in run_queries(run_search, images or [""]):
            query = image or text or ""
            if sheet_path or csv_path:
                results.append((query, example, hits))
            if as_json:
                print_json({"query": query, **describe_query_frame(example), "hits": [hit.to_json() for hit in hits]})
            else:
                _print_hits(query, hits)
    finally:  # also when some images could not be read
        if sheet_path and results:
            from visword.reports.figures import SearchResult, draw_hits

            draw_hits(list(map(SearchResult._make, results)), collection.fetch_thumbnails, sheet_path, box)
            print_warning(f"Contact sheet: {sheet_path}")
        if csv_path and results:
            from visword.reports.csv_export import encode_hits_csv

            csv_path.write_bytes(encode_hits_csv([(query, hits) for query, _, hits in results]))


def _print_hits(query: str, hits: Sequence["visword.Hit"]) -> None:
    if not hits:
        print_line(f"{query}: no hits")
        return
    print_line(query)
    headings = ["#", "Score", "Labels", "Path", "Id"]
    rows = [[rank, hit.score, "; ".join(hit.labels), hit.location, hit.id] for rank, hit in enumerate(hits, 1)]
    if hits[0].box:
        headings.append("Region")
        rows = [[*row, ",".join(map(str, hit.box or ()))] for row, hit in zip(rows, hits, strict=True)]
    print_table(headings, rows)


def _parse_region(text: str | None) -> Box | None:
    with report_usage_errors("--region"):
        return None if text is None else parse_box(text)


@app.command("explain")
def explain_hit(
    context: typer.Context,
    image: Annotated[str, typer.Argument(metavar="IMAGE", help="The query: a file or an id.")],
    hit: Annotated[str, typer.Argument(metavar="HIT", help="An indexed image: its id or its path.")],
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    region: RegionText = None,
    sheet_path: SheetPath = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the shared words behind a hit's score."""
    collection = open_collection(context, name, solr)
    example = collection.describe(image)
    explanation = collection.explain(example, hit, region=_parse_region(region))
    if as_json:
        print_json(explanation.to_json())
    else:
        totals = [
            (title, value, None, None) for title, value in [("cosine", explanation.cosine), *explanation.parts.items()]
        ]
        words = [
            (f"  word {word.word}", word.contribution, len(word.query), len(word.hit)) for word in explanation.words
        ]
        print_table(["Part", "Adds", "In query", "In hit"], [*totals, *words])
    if sheet_path:
        from visword.reports.figures import draw_explanation

        draw_explanation(example, collection.describe(collection.get(hit)), explanation, sheet_path)


@app.command("query")
def print_solr_request(
    context: typer.Context,
    image: Annotated[str, typer.Argument(metavar="IMAGE", help="A file or an id.")],
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    k: HitCount = DEFAULT_HIT_COUNT,
    text: Text = None,
    filters: Filters = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the plain Solr request for an image, as a curl command. Its q also works in Solr's admin UI."""
    from visword.solr.plain_request import format_curl_command

    request = open_collection(context, name, solr).solr_request(image, k, text=text, filters=filters or ())
    if as_json:
        print_json(request)
    else:
        print_warning("# Set VISWORD_SOLR_PASSWORD first; `visword solr ui` prints that of the managed Solr.")
        print_line(format_curl_command(request))
