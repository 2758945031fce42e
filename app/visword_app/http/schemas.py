"""The request and response bodies of the HTTP API. Docstrings become descriptions in OpenAPI."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from visword.annotation.prediction import Suggestion
from visword.indexing.changes import ChangeSummary
from visword.metadata.record import Hit
from visword.runtime.json_model import JsonModel, json_key
from visword.solr.alias import CollectionSummary


class RecordChanges(BaseModel):
    """What is omitted stays unchanged. An empty group or field value removes it."""

    model_config = ConfigDict(extra="forbid")

    labels: Annotated[list[str] | None, Field(alias="labels")] = None
    add_labels: Annotated[list[str], Field(alias="add_labels", description="Concurrent additions all hold.")] = []
    remove_labels: Annotated[list[str], Field(alias="remove_labels")] = []
    group: Annotated[str | None, Field(alias="group")] = None
    fields: Annotated[dict[str, str | float | None] | None, Field(alias="fields")] = None


class ErasureRequest(BaseModel):
    """Either a patient, or ids or filters. It is a body, so that a patient's ID is in no URL."""

    model_config = ConfigDict(extra="forbid")

    patient: Annotated[str | None, Field(alias="patient")] = None
    ids: Annotated[list[str], Field(alias="ids")] = []
    filters: Annotated[list[str], Field(alias="filter")] = []
    dry_run: Annotated[bool, Field(alias="dry_run", description="Only count the images.")] = False


@dataclass
class CollectionList(JsonModel):
    """The collections, and whether the request's token may change them."""

    collections: Annotated[list[CollectionSummary], json_key("collections")]
    is_writable: Annotated[bool, json_key("writable")]


@dataclass
class SearchResponse(JsonModel):
    """The query's file name, id or text, its hits, best first, and the frame that a multi-frame upload gave."""

    query: Annotated[str, json_key("query")]
    hits: Annotated[list[Hit], json_key("hits")]
    frame: Annotated[int | None, json_key("frame", omit_empty=True)] = None


@dataclass
class AnnotationResponse(JsonModel):
    """The query's file name or id, its suggested labels, and whether it is unlike all labeled images."""

    query: Annotated[str | None, json_key("query")]
    labels: Annotated[list[Suggestion], json_key("labels")]
    unknown: Annotated[bool, json_key("unknown")]
    frame: Annotated[int | None, json_key("frame", omit_empty=True)] = None


@dataclass
class FacetsResponse(JsonModel):
    """The number of matching images, and their counts by field and value."""

    image_count: Annotated[int, json_key("images")]
    facets: Annotated[dict[str, dict[str, int]], json_key("facets")]


@dataclass
class AddedImages(JsonModel):
    """The id of each frame of the added file."""

    ids: Annotated[list[str], json_key("ids")]


@dataclass
class DeletedImages(JsonModel):
    """The number of images removed."""

    count: Annotated[int, json_key("deleted")]


@dataclass
class UpdatedImages(JsonModel):
    """The number of images selected."""

    count: Annotated[int, json_key("updated")]


@dataclass
class ErasedImages(JsonModel):
    """The number of images erased."""

    count: Annotated[int, json_key("erased")]


@dataclass
class ChangeList(JsonModel):
    """Changes, newest first."""

    changes: Annotated[list[ChangeSummary], json_key("changes")]


@dataclass
class HealthStatus(JsonModel):
    """Always `ok`. A failure is a 503."""

    status: Annotated[str, json_key("status")] = "ok"


class ErrorResponse(BaseModel):
    """The cause of an error, and the next step. `build_error_response` writes it."""

    detail: str
