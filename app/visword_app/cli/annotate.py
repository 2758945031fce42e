"""The commands `annotate`, `learn` and `audit`."""

from typing import TYPE_CHECKING, Annotated

import typer

from visword.runtime.defaults import DEFAULT_COLLECTION_NAME
from visword_app.cli.images import QueryImages, run_queries
from visword_app.cli.options import (
    CollectionName,
    Device,
    FrameText,
    JsonFlag,
    LabelCount,
    MethodNames,
    ModelPath,
    SheetPath,
    SolrUrl,
    open_collection,
    parse_frames,
)
from visword_app.cli.output import print_json, print_line, print_result, print_table

if TYPE_CHECKING:
    from visword.annotation.prediction import Annotation

app = typer.Typer()


@app.command("annotate")
def annotate_images(
    context: typer.Context,
    images: QueryImages = None,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    top: LabelCount = None,
    frames: FrameText = None,
    save: Annotated[
        bool, typer.Option("--save", help="Store suggestions for all the collection's unlabelled images.")
    ] = False,
    model: ModelPath = None,
    device: Device = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Suggest labels for each IMAGE, with probabilities and evidence. It supports a reader, and does not diagnose."""
    if bool(images) == save:
        raise typer.BadParameter("give either images, or --save for the collection's own")
    if save and frames:
        raise typer.BadParameter("--frame applies to files, not to --save")
    frame_range = parse_frames(frames)
    collection = open_collection(context, name, solr, model, device)
    if not images:
        count = collection.save_suggestions(top)
        print_result(
            as_json, {"suggested": count}, f"{name}: {count:,} images have suggestions; see --filter suggested=LABEL"
        )
        return

    def annotate_file(image: str) -> list[tuple[int | None, "Annotation"]]:
        if not frame_range:
            example = collection.describe(image)
            return [(example.query_frame, collection.annotate(example, top))]
        entries = collection.describe_frames(image, frame_range)
        return [(entry.record.frame or 0, collection.annotate(entry, top)) for entry in entries]

    for query, annotations in run_queries(annotate_file, images):
        for frame, annotation in annotations:
            if as_json:
                print_json({"query": query, **({} if frame is None else {"frame": frame}), **annotation.to_json()})
            else:
                _print_annotation(query if frame is None else f"{query} frame {frame}", annotation)


def _print_annotation(title: str, annotation: "Annotation") -> None:
    if annotation.unknown:
        print_line(f"{title}: unknown; it is unlike the labelled images")
        return
    print_line(title)
    rows = [
        (suggestion.label, suggestion.score, ", ".join(hit.title for hit in suggestion.evidence))
        for suggestion in annotation.labels
    ]
    print_table(["Label", "Probability", "Evidence"], rows)


@app.command("learn")
def learn_from_labels(
    context: typer.Context,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    methods: MethodNames = None,
    undo: Annotated[bool, typer.Option("--undo", help="Remove the learned metric and annotator.")] = False,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit the ranking and the annotation to the collection's labels, by cross-validation over groups."""
    collection = open_collection(context, name, solr)
    if undo:
        undone = collection.unlearn()
        print_result(as_json, {"undone": undone}, f"{name}: {'undone' if undone else 'nothing had been learned'}")
        return
    report = collection.learn(methods or [])
    if as_json:
        print_json(report.to_json())
        return
    metric, annotator = report.metric, report.annotator
    print_line(f"{name}: {metric.images:,} images with {metric.labels} labels, cross-validated by group")
    print_line(
        f"Search: P@10 {metric.before:.3f} without the metric, {metric.after:.3f} with it; "
        + ("kept" if metric.kept else "not kept")
    )
    print_line(
        f"Annotation: {' + '.join(annotator['methods'])}; precision {annotator['precision']:.3f}, "
        f"recall {annotator['recall']:.3f}"
    )


@app.command("audit")
def audit_labels(
    context: typer.Context,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    sheet_path: SheetPath = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """List the images whose label or DICOM header disagrees with their neighbours, most suspect first."""
    collection = open_collection(context, name, solr)
    issues = collection.audit()
    if as_json:
        print_json({"suspects": [issue.to_json() for issue in issues]})
    elif issues:
        rows = [
            (issue.suspicion, issue.field, issue.value, issue.suggested, issue.image.location, issue.image.id)
            for issue in issues
        ]
        print_table(["Suspicion", "Field", "Has", "Neighbours have", "Path", "Id"], rows)
    else:
        print_line("Every image agrees with its neighbours")
    if sheet_path:
        from visword.reports.figures import draw_label_issues

        draw_label_issues(issues, collection.fetch_thumbnails, sheet_path)
