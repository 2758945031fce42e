"""Public JSON of dataclasses, with keys that do not depend on attribute names."""

import functools
from typing import TYPE_CHECKING

from pydantic import Field, TypeAdapter

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

JsonObject = dict[str, object]

NOT_IN_JSON = Field(exclude=True)


def json_key(key: str, *, omit_empty: bool = False) -> "FieldInfo":
    """Return the annotation that serializes a field as `key`. With `omit_empty`, None and {} are left out."""
    return Field(serialization_alias=key, exclude_if=_is_empty if omit_empty else None)


def _is_empty(value: object) -> bool:
    return value is None or value == {}


class JsonModel:
    """Base of dataclasses whose fields are each annotated with `json_key` or `NOT_IN_JSON`."""

    def to_json(self) -> JsonObject:
        """Return the public JSON representation as Python objects."""
        # Python mode, because pydantic's JSON encoder rejects the surrogates of a path that is not UTF-8.
        model: type = type(self)
        return _get_adapter(model).dump_python(self, by_alias=True)


@functools.cache
def _get_adapter(model: type) -> TypeAdapter[JsonModel]:
    return TypeAdapter(model)
