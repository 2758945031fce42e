"""The settings that a collection stores. Aliases are the stored keys."""

import json
import secrets
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field

from visword.errors import ViswordError
from visword.metadata.groups import GroupHasher
from visword.metadata.recipe import Recipe

FORMAT_VERSION = 2

_SMALL_SAMPLE_SIZE = 1000  # images
_SMALL_SAMPLE_GROWTH_FACTOR = 2
_GROWTH_FACTOR = 8
_TAG_LENGTH = 8


class Settings(BaseModel):
    """No field has a default, so a missing stored key is an error and never a silently regenerated value."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True)

    format_version: Annotated[int, Field(alias="format")]
    recipe: Annotated[Recipe, Field(alias="recipe")]
    model_digests: Annotated[list[str], Field(alias="models")]  # SHA-256 of the weights that extracted the descriptors
    thumbnails: Annotated[bool, Field(alias="thumbnails")]
    shards: Annotated[int, Field(alias="shards")]
    replicas: Annotated[int, Field(alias="replicas")]
    group_hmac_key: Annotated[str, Field(alias="group_key", repr=False)]
    capacity: Annotated[int, Field(alias="capacity")]  # image count at which the vocabulary is retrained
    generation: Annotated[str | None, Field(alias="generation")]  # None until the collection exists
    generation_id: Annotated[str | None, Field(alias="token")]  # unique even if a dropped collection's name is reused

    def get_feature_version(self) -> str:
        """Return a key that changes when the recipe or a model does, which invalidates extracted features."""
        return " ".join([self.recipe.model_dump_json(), *self.model_digests])

    def has_same_features(self, other: "Settings") -> bool:
        """Return whether features extracted under `other` are valid under these settings."""
        return self.recipe.has_same_extractors(other.recipe) and self.model_digests == other.model_digests

    def get_collection_tag(self) -> str:
        """Return a public key that this collection shares only with its restored backups."""
        return GroupHasher(self.group_hmac_key).compute_digest("collection")[:_TAG_LENGTH]

    def for_generation(self, generation: str) -> Self:
        """Return these settings for the new Solr collection `generation`."""
        return self.model_copy(update={"generation": generation, "generation_id": secrets.token_hex(8)})


def create_settings(
    recipe: Recipe, model_digests: list[str], *, thumbnails: bool = True, shards: int = 1, replicas: int = 1
) -> Settings:
    """Return the settings of a collection that does not exist yet. The parameters are fields of `Settings`."""
    return Settings(
        format_version=FORMAT_VERSION,
        recipe=recipe,
        model_digests=model_digests,
        thumbnails=thumbnails,
        shards=shards,
        replicas=replicas,
        group_hmac_key=secrets.token_hex(32),
        capacity=0,
        generation=None,
        generation_id=None,
    )


def parse_settings(text: str, origin: str) -> Settings:
    """Parse the stored JSON `text` of this format or an earlier one. `origin` names its source in errors."""
    values = json.loads(text)
    if (version := values["format"]) > FORMAT_VERSION:
        raise ViswordError(
            f"{origin} has format {version}, and this visword reads up to format {FORMAT_VERSION}; upgrade visword"
        )
    return Settings.model_validate(values)


def compute_capacity(sample_size: int) -> int:
    """Return the image count at which a vocabulary trained on `sample_size` images is retrained.

    Geometric growth keeps the total cost of rebuilds linear in the collection's size.
    """
    return sample_size * (_SMALL_SAMPLE_GROWTH_FACTOR if sample_size < _SMALL_SAMPLE_SIZE else _GROWTH_FACTOR)
