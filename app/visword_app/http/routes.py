"""The routes that search, read and add images. A route's `name` is its Prometheus label and starts its operation id."""

import contextlib
from http import HTTPStatus
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, File, Form, Query, Request, Response, UploadFile

from visword.collection import Collection, CollectionInfo, collections
from visword.errors import InputError
from visword.features.description import Entry
from visword.images.decoding import name_image_errors
from visword.images.pixels import MAX_FRAMES
from visword.metadata.boxes import parse_box
from visword.metadata.identifiers import ImageId, build_upload_name
from visword.metadata.record import Record
from visword.reports.csv_export import encode_hits_csv
from visword.runtime.defaults import DEFAULT_EFFORT, DEFAULT_HIT_COUNT, DEFAULT_WORD_PAGE_SIZE
from visword.search.examples import Frame
from visword.search.explanation import Explanation
from visword.search.query import require_criteria
from visword.search.word_examples import WordPage
from visword_app.http import schemas
from visword_app.http.admission import admit_upload
from visword_app.http.middleware import Role
from visword_app.http.responses import build_error_response, build_json_response
from visword_app.http.state import ApplicationState, State

JPEG = "image/jpeg"
_JPEG_RESPONSES: dict[int | str, dict[str, object]] = {
    200: {"content": {JPEG: {}}},
    204: {"description": "The image is stored without a thumbnail."},
}
_UPLOAD_USAGE = 'send a file in the multipart field "image", or give id='

QueryFile = Annotated[UploadFile | None, File(alias="image", description="An image, DICOM, video or volume file.")]
RequiredFile = Annotated[UploadFile, File(alias="image")]
QueryId = Annotated[str | None, Query(alias="id", description="An indexed image or a kept upload, instead of `image`.")]
Filters = Annotated[
    list[str], Query(default_factory=list, alias="filter", description="FIELD=VALUE, FIELD=LOW..HIGH, FIELD>=LOW")
]
Text = Annotated[str | None, Query(alias="text", description="Words in the labels, fields or file name.")]
RegionText = Annotated[str | None, Query(alias="region", description="X,Y,W,H in the image's pixels.")]

router = APIRouter(prefix="/api/collections", dependencies=[Depends(admit_upload)])


@router.get("", name="list_collections", response_model=schemas.CollectionList)
def list_collections(state: State, request: Request) -> Response:
    """The collections, and whether this token may change them."""
    summaries = collections(state.client, config=state.config)
    return build_json_response(schemas.CollectionList(summaries, request.state.role is Role.WRITER).to_json())


@router.get("/{name}", name="info", response_model=CollectionInfo)
def get_info(state: State, name: str) -> Response:
    """A collection's size, recipe, labels and settings."""
    return build_json_response(state.get_collection(name).info())


@router.get("/{name}/search", name="search", include_in_schema=False)
@router.post(
    "/{name}/search",
    name="search",
    response_model=schemas.SearchResponse,
    responses={200: {"content": {"text/csv": {}}}},
)
def search_images(
    state: State,
    name: str,
    like: Annotated[list[str], Query(alias="like", default_factory=list, description="Ids of further examples.")],
    unlike: Annotated[list[str], Query(alias="unlike", default_factory=list, description="Ids of negative examples.")],
    filters: Filters,
    file: QueryFile = None,
    query_id: QueryId = None,
    k: Annotated[int, Query(alias="k")] = DEFAULT_HIT_COUNT,
    region: RegionText = None,
    text: Text = None,
    distinct: Annotated[bool, Query(alias="distinct", description="One hit per group.")] = False,
    rerank: Annotated[str | None, Query(alias="rerank")] = None,
    effort: Annotated[float, Query(alias="effort")] = DEFAULT_EFFORT,
    frame: Annotated[int | None, Query(alias="frame", ge=0, lt=MAX_FRAMES, description="Of the upload.")] = None,
    browse: Annotated[bool, Query(alias="browse", description="Allow a search with no image, text or filter.")] = False,
    output_format: Annotated[Literal["json", "csv"], Query(alias="format")] = "json",
) -> Response:
    """Search by an upload or an id, by text, by filters, or by these together."""
    collection = state.get_collection(name)
    example = _load_optional_example(state, collection, file, query_id, frame)
    examples = ([example] if example else []) + [state.resolve_example(collection, key) for key in like]
    require_criteria(examples, text, filters, browse, usage=f"{_UPLOAD_USAGE}, text= or filter=")
    hits = collection.search(
        examples,
        k,
        unlike=[state.resolve_example(collection, key) for key in unlike],
        region=parse_box(region) if region else None,
        text=text,
        filters=filters,
        rerank=rerank,
        effort=effort,
        distinct=distinct,
    )
    query = (file.filename if file else query_id) or text or ""
    if output_format == "csv":
        headers = {"Content-Disposition": 'attachment; filename="hits.csv"'}
        return Response(encode_hits_csv([(query, hits)]), headers=headers, media_type="text/csv")
    return build_json_response(schemas.SearchResponse(query, hits, _get_query_frame(example)).to_json())


@router.get("/{name}/annotate", name="annotate", include_in_schema=False)
@router.post("/{name}/annotate", name="annotate", response_model=schemas.AnnotationResponse)
def annotate_image(
    state: State,
    name: str,
    file: QueryFile = None,
    query_id: QueryId = None,
    top: Annotated[int | None, Query(alias="top")] = None,
) -> Response:
    """Suggested labels, with probabilities and evidence."""
    collection = state.get_collection(name)
    example = _load_example(state, collection, file, query_id)
    annotation = collection.annotate(example, top)
    query = file.filename if file else query_id
    return build_json_response(
        schemas.AnnotationResponse(query, annotation.labels, annotation.unknown, _get_query_frame(example)).to_json()
    )


@router.get("/{name}/explain", name="explain", include_in_schema=False)
@router.post("/{name}/explain", name="explain", response_model=Explanation)
def explain_hit(
    state: State,
    name: str,
    hit_id: Annotated[str, Query(alias="hit")],
    file: QueryFile = None,
    query_id: QueryId = None,
    region: RegionText = None,
) -> Response:
    """The shared words behind a hit's score."""
    collection = state.get_collection(name)
    example = _load_example(state, collection, file, query_id)
    explanation = collection.explain(example, ImageId(hit_id), region=parse_box(region) if region else None)
    return build_json_response(explanation.to_json())


@router.get("/{name}/facets", name="facets", response_model=schemas.FacetsResponse)
def get_facets(state: State, name: str, filters: Filters, text: Text = None) -> Response:
    """How many images match, and how many of those have each label and value."""
    collection = state.get_collection(name)
    image_count, facets = collection.count(filters=filters, text=text), collection.facets(filters=filters, text=text)
    return build_json_response(schemas.FacetsResponse(image_count, facets).to_json())


@router.get("/{name}/words", name="words", response_model=WordPage)
def list_words(
    state: State,
    name: str,
    start: Annotated[int, Query(alias="start")] = 0,
    count: Annotated[int, Query(alias="count")] = DEFAULT_WORD_PAGE_SIZE,
) -> Response:
    """A page of the visual words, with example positions."""
    return build_json_response(state.get_collection(name).words(start, count))


@router.post("/{name}/uploads", name="upload", status_code=HTTPStatus.CREATED, response_model=Record)
def upload_query(state: State, name: str, file: RequiredFile) -> Response:
    """Keep a query image in the server's memory for a while, under an id. It is not added to the collection."""
    with _name_upload_errors(file):
        upload = state.uploads.add_upload(state.get_collection(name), state.read_upload(file))
    return build_json_response(upload.record.to_json(), HTTPStatus.CREATED)


@router.post("/{name}/images", name="add", status_code=HTTPStatus.CREATED, response_model=schemas.AddedImages)
def add_image(
    state: State,
    name: str,
    file: RequiredFile,
    labels: Annotated[str | None, Form(alias="label", description='Several joined by ";".')] = None,
    group: Annotated[str | None, Form(alias="group")] = None,
) -> Response:
    """Add a file to an existing collection. It is identified by its content and name, so it replaces only itself."""
    data = state.read_upload(file)
    with _name_upload_errors(file):
        ids = state.get_collection(name).add(
            data, labels=labels, groups=group, names=build_upload_name(data, file.filename)
        )
    return build_json_response(schemas.AddedImages(ids).to_json(), HTTPStatus.CREATED)


@router.get("/{name}/images/{key}", name="get", response_model=Record)
def get_record(state: State, name: str, key: str) -> Response:
    """The record of an indexed image or a kept upload."""
    collection = state.get_collection(name)
    upload = state.find_upload(collection, key)
    return build_json_response((upload.record if upload else collection.get(ImageId(key))).to_json())


@router.get("/{name}/images/{key}/thumbnail", name="thumbnail", response_class=Response, responses=_JPEG_RESPONSES)
def get_thumbnail(state: State, name: str, key: str) -> Response:
    """A JPEG of 160 pixels, with its text covered."""
    return _build_jpeg_response(state.get_collection(name).thumbnail(ImageId(key)))


@router.get("/{name}/images/{key}/picture", name="picture", response_class=Response, responses=_JPEG_RESPONSES)
def get_preview(
    state: State,
    request: Request,
    name: str,
    key: str,
    original: Annotated[bool, Query(alias="original", description="With its text. It needs the write token.")] = False,
) -> Response:
    """A JPEG of up to 1,024 pixels with its text covered, from the ingested file if that is unchanged."""
    if original and request.state.role is not Role.WRITER:
        return build_error_response(HTTPStatus.FORBIDDEN, "this token is read-only; the original needs the other one")
    collection = state.get_collection(name)
    if not (upload := state.find_upload(collection, key)):
        return _build_jpeg_response(collection.picture(ImageId(key), original=original))
    if original:
        raise InputError("the server keeps no original of an upload; omit original")
    return _build_jpeg_response(upload.preview)


def _load_optional_example(
    state: ApplicationState,
    collection: Collection,
    file: UploadFile | None,
    query_id: str | None,
    frame: int | None = None,
) -> Entry | ImageId | None:
    if file and query_id:
        raise InputError('the request has both "image" and id=; send only one')
    if file:
        with _name_upload_errors(file):
            data = state.read_upload(file)
            return collection.describe(data if frame is None else Frame(data, frame))
    return state.resolve_example(collection, query_id) if query_id else None


def _load_example(
    state: ApplicationState, collection: Collection, file: UploadFile | None, query_id: str | None
) -> Entry | ImageId:
    if not (example := _load_optional_example(state, collection, file, query_id)):
        raise InputError(f"the request has no query image; {_UPLOAD_USAGE}")
    return example


def _get_query_frame(example: Entry | ImageId | None) -> int | None:
    return example.query_frame if isinstance(example, Entry) else None


def _name_upload_errors(file: UploadFile) -> contextlib.AbstractContextManager[None]:
    return name_image_errors(file.filename or "the upload")


def _build_jpeg_response(data: bytes | None) -> Response:
    return Response(data, media_type=JPEG) if data else Response(None, HTTPStatus.NO_CONTENT.value)
