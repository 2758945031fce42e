"""The commands `relabel`, `delete`, `history`, `undo` and `erase`."""

import sys
from typing import Annotated

import typer

from visword.runtime.defaults import DEFAULT_COLLECTION_NAME, DEFAULT_HISTORY_LENGTH
from visword_app.cli.options import (
    CollectionName,
    Filters,
    FrameText,
    JsonFlag,
    SolrUrl,
    open_collection,
    parse_frames,
)
from visword_app.cli.output import print_json, print_line, print_result, print_table

app = typer.Typer()

IndexedImages = Annotated[
    list[str] | None, typer.Argument(metavar="IMAGE...", help="Ids, or paths of indexed files or directories.")
]


@app.command("relabel")
def relabel_images(
    context: typer.Context,
    images: IndexedImages = None,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    labels: Annotated[
        list[str] | None, typer.Option("--label", help='The new labels; repeat it or join them by ";". "" removes all.')
    ] = None,
    added_labels: Annotated[
        list[str] | None, typer.Option("--add-label", help="Add a label, and keep the others. Repeatable.")
    ] = None,
    removed_labels: Annotated[
        list[str] | None, typer.Option("--remove-label", help="Remove a label, and keep the others. Repeatable.")
    ] = None,
    group: Annotated[str | None, typer.Option("--group", help="The new group.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--field", metavar="NAME=VALUE", help="Set a field; NAME= removes it. Repeatable."),
    ] = None,
    filters: Filters = None,
    frames: FrameText = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Change the labels, group or fields of indexed images. A frame's own value stays above its file's."""
    from visword_ingest.manifest.cell_types import parse_assignments

    _require_selection(images, filters)
    if not (labels or added_labels or removed_labels or assignments) and group is None:
        raise typer.BadParameter("give --label, --add-label, --remove-label, --group or --field")
    count = open_collection(context, name, solr).relabel(
        images or None,
        ";".join(labels) if labels else None,
        add_labels=";".join(added_labels or ()),
        remove_labels=";".join(removed_labels or ()),
        group=group,
        fields=parse_assignments(assignments or []),
        filters=filters or (),
        frames=parse_frames(frames),
    )
    print_result(as_json, {"updated": count}, f"{name}: {count:,} updated")


@app.command("delete")
def delete_images(
    context: typer.Context,
    images: IndexedImages = None,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    filters: Filters = None,
    frames: FrameText = None,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Take images out of the results. Their files stay, ingest leaves them out, and undo restores them."""
    _require_selection(images, filters)
    collection = open_collection(context, name, solr)
    count = collection.delete(images or None, filters=filters or (), frames=parse_frames(frames))
    print_result(as_json, {"deleted": count}, f"{name}: {count:,} deleted")


@app.command("history")
def show_history(
    context: typer.Context,
    images: IndexedImages = None,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    limit: Annotated[int, typer.Option("--limit", min=1, help="Number of changes.")] = DEFAULT_HISTORY_LENGTH,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """List the changes of manual values and the removals, newest first, of all images or of each IMAGE."""
    changes = open_collection(context, name, solr).history(images, limit=limit)
    if as_json:
        for change in changes:
            print_json(change.to_json())
    elif changes:
        rows = [
            (change.id, change.time, change.action, change.images, change.undoable, change.path, change.description)
            for change in changes
        ]
        print_table(["Id", "Time", "Command", "Images", "Undoable", "First image", "Change"], rows)
    else:
        print_line(f"{name}: no changes")


@app.command("undo")
def undo_change(
    context: typer.Context,
    change_id: Annotated[
        str | None, typer.Argument(metavar="[CHANGE_ID]", help="From history. [default: the latest]")
    ] = None,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Revert a change. Images whose values have changed again since are left alone."""
    result = open_collection(context, name, solr).undo(change_id)
    skipped = f"; {result.skipped:,} have changed again and were left alone" if result.skipped else ""
    text = f"{name}: undid {result.action} {result.undone} ({result.description}) in {result.images:,} images{skipped}"
    print_result(as_json, result.to_json(), text)


@app.command("erase")
def erase_images(
    context: typer.Context,
    images: IndexedImages = None,
    name: CollectionName = DEFAULT_COLLECTION_NAME,
    patient: Annotated[
        str | None, typer.Option("--patient", metavar="ID", help="A patient's real ID, ID^^^ISSUER, or a group.")
    ] = None,
    filters: Filters = None,
    confirmed: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. A script must give it.")] = False,
    solr: SolrUrl = None,
    as_json: JsonFlag = False,
) -> None:
    """Destroy all that is stored of some files, with their history. The files stay, and ingest leaves them out.

    It cannot be undone, and does not reach earlier backups and exports.
    """
    if (patient is None) != bool(images or filters):
        raise typer.BadParameter("give either --patient, or images, directories or --filter")
    collection = open_collection(context, name, solr)
    if not confirmed:
        count = collection.erase(images, patient=patient, filters=filters or (), dry_run=True)
        if not sys.stdin.isatty():
            raise typer.BadParameter(f"this would erase {count:,} images permanently; add --yes")
        typer.confirm(f'Erase {count:,} images from "{name}" permanently?', abort=True, err=True)
    count = collection.erase(images, patient=patient, filters=filters or ())
    print_result(as_json, {"erased": count}, f"{name}: {count:,} erased")


def _require_selection(images: list[str] | None, filters: list[str] | None) -> None:
    if not images and not filters:
        raise typer.BadParameter("give ids, files, directories or --filter")
