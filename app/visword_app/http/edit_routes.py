"""The routes that edit, delete and erase images, and those for the history and the export."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from visword.collection import Collection
from visword.indexing.changes import UndoResult
from visword.metadata.identifiers import ImageId
from visword.metadata.record import Record
from visword.runtime.defaults import DEFAULT_HISTORY_LENGTH
from visword_app.http import schemas
from visword_app.http.responses import build_json_response
from visword_app.http.routes import Filters
from visword_app.http.state import State

MAX_HISTORY_LENGTH = 10_000

router = APIRouter(prefix="/api/collections")


@router.patch("/{name}/images/{key}", name="relabel", response_model=Record)
def relabel_image(state: State, name: str, key: str, changes: schemas.RecordChanges) -> Response:
    """Change an image's labels, group or fields."""
    collection = state.get_collection(name)
    _apply_changes(collection, changes, ImageId(key))
    return build_json_response(collection.get(ImageId(key)).to_json())


@router.delete("/{name}/images/{key}", name="delete", response_model=schemas.DeletedImages)
def delete_image(state: State, name: str, key: str) -> Response:
    """Take an image out of the results."""
    return build_json_response(schemas.DeletedImages(state.get_collection(name).delete(ImageId(key))).to_json())


@router.patch("/{name}/images", name="relabel_matching", response_model=schemas.UpdatedImages)
def relabel_matching_images(state: State, name: str, filters: Filters, changes: schemas.RecordChanges) -> Response:
    """Change the labels, group or fields of all images that match the filters."""
    count = _apply_changes(state.get_collection(name), changes, None, filters)
    return build_json_response(schemas.UpdatedImages(count).to_json())


@router.delete("/{name}/images", name="delete_matching", response_model=schemas.DeletedImages)
def delete_matching_images(state: State, name: str, filters: Filters) -> Response:
    """Take all images that match the filters out of the results."""
    return build_json_response(schemas.DeletedImages(state.get_collection(name).delete(filters=filters)).to_json())


@router.get("/{name}/history", name="history", response_model=schemas.ChangeList)
def list_changes(
    state: State,
    name: str,
    image_id: Annotated[str | None, Query(alias="id", description="Only the changes of this image.")] = None,
    limit: Annotated[int, Query(alias="limit", le=MAX_HISTORY_LENGTH)] = DEFAULT_HISTORY_LENGTH,
) -> Response:
    """The changes of manual values and the removals, newest first."""
    changes = state.get_collection(name).history(ImageId(image_id) if image_id else None, limit=limit)
    return build_json_response(schemas.ChangeList(changes).to_json())


@router.post("/{name}/undo", name="undo", response_model=UndoResult)
def undo_change(
    state: State,
    name: str,
    change_id: Annotated[str | None, Query(alias="change", description="By default the latest.")] = None,
) -> Response:
    """Revert a change."""
    return build_json_response(state.get_collection(name).undo(change_id).to_json())


@router.post("/{name}/erase", name="erase", response_model=schemas.ErasedImages)
def erase_images(state: State, name: str, request: schemas.ErasureRequest) -> Response:
    """Destroy all that is stored of some files. It cannot be undone."""
    count = state.get_collection(name).erase(
        list(map(ImageId, request.ids)), patient=request.patient, filters=request.filters, dry_run=request.dry_run
    )
    return build_json_response(schemas.ErasedImages(count).to_json())


@router.get("/{name}/export", name="export", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def export_images(state: State, name: str, filters: Filters) -> Response:
    """A CSV row per image, which is a valid manifest."""
    headers = {"Content-Disposition": 'attachment; filename="images.csv"'}
    chunks = state.get_collection(name).stream_export(filters=filters)
    return StreamingResponse(chunks, headers=headers, media_type="text/csv")


def _apply_changes(
    collection: Collection, changes: schemas.RecordChanges, image_id: ImageId | None, filters: list[str] | None = None
) -> int:
    return collection.relabel(
        image_id,
        changes.labels,
        add_labels=changes.add_labels,
        remove_labels=changes.remove_labels,
        group=changes.group,
        fields=changes.fields,
        filters=filters or (),
    )
