"""The command `evaluate`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import visword
import visword_ingest
from visword.reports.tables import build_annotation_table, build_retrieval_tables
from visword.runtime.defaults import DEFAULT_COLLECTION_NAME, DEFAULT_EVALUATION_DEPTH, DEFAULT_MAX_QUERIES
from visword_app.cli.options import (
    CollectionName,
    Device,
    JsonFlag,
    LabelCount,
    MethodNames,
    ModelPath,
    SolrUrl,
    build_config,
    parse_integers,
)
from visword_app.cli.output import print_json, print_table, print_warning, show_progress

if TYPE_CHECKING:
    from visword.evaluation.annotation_results import AnnotationEvaluation
    from visword.evaluation.retrieval_results import Evaluation

app = typer.Typer()


@app.command("evaluate")
def run_evaluation(
    context: typer.Context,
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FOLDER]...", help="Index these temporarily, instead of using a collection."),
    ] = None,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    recipes: Annotated[
        list[str] | None,
        typer.Option(
            "--recipe", metavar="NAME", help="With directories. Repeat it to compare; the first is the baseline."
        ),
    ] = None,
    manifest: Annotated[
        Path | None, typer.Option("--manifest", metavar="FILE", help="With directories: their labels and groups.")
    ] = None,
    queries: Annotated[
        Path | None,
        typer.Option("--queries", metavar="FOLDER|MANIFEST", help="Query with these labelled images instead."),
    ] = None,
    rerankers: Annotated[
        list[str] | None, typer.Option("--rerank", metavar="NAME", help="A re-ranker. Repeat it to compare.")
    ] = None,
    sweep: Annotated[str | None, typer.Option("--sweep", metavar="N,N,...", help="Vocabulary sizes to try.")] = None,
    depth: Annotated[
        int, typer.Option("--depth", help="Hits per query, on which mAP and nDCG are measured.")
    ] = DEFAULT_EVALUATION_DEPTH,
    max_queries: Annotated[
        int, typer.Option("--max-queries", help="Sample at most this many queries.")
    ] = DEFAULT_MAX_QUERIES,
    report_path: Annotated[
        Path | None,
        typer.Option("--report", metavar="HTML", dir_okay=False, help="Write a report with charts and examples."),
    ] = None,
    trec_directory: Annotated[
        Path | None, typer.Option("--trec", metavar="FOLDER", file_okay=False, help="Write TREC run and qrels files.")
    ] = None,
    annotation: Annotated[
        bool, typer.Option("--annotation", help="Measure annotation instead, on a collection.")
    ] = False,
    methods: MethodNames = None,
    top: LabelCount = None,
    codes: Annotated[
        Path | None,
        typer.Option(
            "--codes", metavar="FILE", help="With --annotation: IRMA's code table, for the hierarchical error."
        ),
    ] = None,
    model: ModelPath = None,
    device: Device = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure retrieval or annotation against the labels, with each query's own group left out."""
    config = build_config(context, solr, model, device)
    if annotation or methods or top or codes:
        if sources or recipes or manifest or rerankers or sweep or trec_directory:
            raise typer.BadParameter(
                "annotation is measured on a collection, with --queries, --method, --top and --codes"
            )
        collection = visword.Collection(name, config=config)
        results = visword_ingest.evaluate_annotation(
            collection, queries=queries, methods=methods or [], top=top, codes=codes
        )
        _report_annotation(results, as_json, report_path)
        return
    sizes = parse_integers(sweep, "--sweep", "100,400,1000") if sweep else []
    with show_progress("Querying") as progress:
        evaluations = visword_ingest.evaluate(
            sources or ([] if manifest else visword.Collection(name, config=config)),
            recipe=recipes or [],
            manifest=manifest,
            queries=queries,
            rerank=rerankers or [],
            sweep=sizes,
            depth=depth,
            max_queries=max_queries,
            progress=progress,
            config=config,
        )
    _report_retrieval(evaluations, as_json, report_path, trec_directory)


def _report_retrieval(
    evaluations: list["Evaluation"], as_json: bool, report_path: Path | None, trec_directory: Path | None
) -> None:
    _print_notes(note for evaluation in evaluations for note in evaluation.notes)
    if as_json:
        for evaluation in evaluations:
            print_json(evaluation.to_json(evaluations[0]))
    else:
        for index, table in enumerate(build_retrieval_tables(evaluations)):
            if index:
                print()
            print_table(*table)
    if report_path:
        from visword.reports.html import render_retrieval_report

        report_path.write_text(render_retrieval_report(evaluations), "utf-8")
    if trec_directory:
        from visword.reports.trec import write_trec

        write_trec(evaluations, trec_directory)


def _report_annotation(evaluations: list["AnnotationEvaluation"], as_json: bool, report_path: Path | None) -> None:
    _print_notes(note for evaluation in evaluations for note in evaluation.notes)
    if as_json:
        for evaluation in evaluations:
            print_json(evaluation.to_json())
    else:
        print_table(*build_annotation_table(evaluations))
    if report_path:
        from visword.reports.html import render_annotation_report

        report_path.write_text(render_annotation_report(evaluations), "utf-8")


def _print_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        print_warning(f"Note: {note}.")
