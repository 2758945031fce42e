"""A recipe: the extractors, vocabulary sizes and ranking of a collection. Aliases are the stored and TOML keys."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from visword.errors import InputError
from visword.metadata.presets import PRESETS
from visword.runtime.files import decode_text

MAX_VOCABULARY_SIZE = 65_536  # a signature stores word indices as uint16
MAX_CHANNELS = 16

OptionValue = bool | int | float | str


class _StrictModel(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: object) -> object:
        keys = [str(field.alias) for field in cls.model_fields.values()]
        if isinstance(values, dict) and (unknown := [key for key in values if key not in keys]):
            raise ValueError(f'unknown key "{unknown[0]}"; the keys are: {", ".join(keys)}')
        return values


class Channel(_StrictModel):
    """One extractor, and the quantization of its local descriptors.

    Attributes:
        extractor: A built-in name, an entry point name or `module:function`.
        options: Keyword arguments of the extractor.
        weight: Relative weight of the channel in the fused cosine.
        words: Codebook size.
        pca: Number of dimensions to which local descriptors are reduced before quantization.
        position: Weight of a descriptor's position, in standard deviations of one descriptor dimension.
    """

    extractor: Annotated[str, Field(alias="extractor")]
    options: Annotated[dict[str, OptionValue], Field(alias="options")] = {}
    weight: Annotated[float, Field(alias="weight", gt=0)] = 1.0
    words: Annotated[int, Field(alias="words", ge=1)] = 400
    pca: Annotated[int | None, Field(alias="pca", ge=1)] = None
    position: Annotated[float, Field(alias="position", ge=0)] = 0.0


class Recipe(_StrictModel):
    """A collection's choice of features and ranking.

    Attributes:
        name: Name for display.
        channels: One to 16 channels, each a `Channel` or a dictionary of its attributes.
        rerank: Name of the default re-ranker.
        copies: Whether near-duplicates of the query rank first.
        seed: Random seed of vocabulary training.
    """

    name: Annotated[str, Field(alias="name")]
    channels: Annotated[list[Channel], Field(alias="channels", min_length=1, max_length=MAX_CHANNELS)]
    rerank: Annotated[str, Field(alias="rerank")] = "cosine"
    copies: Annotated[bool, Field(alias="copies")] = False
    seed: Annotated[int, Field(alias="seed", ge=0, lt=2**32)] = 0

    @model_validator(mode="after")
    def _check_vocabulary_size(self) -> Self:
        if self.word_count > MAX_VOCABULARY_SIZE:
            raise ValueError(f"the channels' words must total at most {MAX_VOCABULARY_SIZE:,}, got {self.word_count:,}")
        return self

    @property
    def word_count(self) -> int:
        """The total codebook size of the channels."""
        return sum(channel.words for channel in self.channels)

    def with_codebook_size(self, size: int) -> "Recipe":
        """Return this recipe with `size` words in every channel."""
        channels = [channel.model_dump() | {"words": size} for channel in self.channels]
        return parse_recipe(self.model_dump() | {"channels": channels})

    def has_same_extractors(self, other: "Recipe") -> bool:
        """Return whether descriptors extracted with `other` are valid for this recipe."""
        return [(channel.extractor, channel.options) for channel in self.channels] == [
            (channel.extractor, channel.options) for channel in other.channels
        ]


RecipeSource = Recipe | str | os.PathLike[str]


def load_recipe(source: RecipeSource) -> Recipe:
    """Return the recipe for `source`: a `Recipe`, the name of a preset, or the path of a TOML file."""
    if isinstance(source, Recipe):
        return source
    name = os.fspath(source)
    if name.lower() in PRESETS:
        return parse_recipe({"name": name.lower(), **PRESETS[name.lower()]})
    if not os.path.isfile(name):
        raise InputError(f'no recipe "{name}"; there are: {", ".join(PRESETS)}, or give the path of a TOML file')
    try:
        values = tomllib.loads(decode_text(Path(name).read_bytes())[0])
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: cannot be read as TOML: {error}") from error
    for channel in values["channels"] if isinstance(values.get("channels"), list) else []:
        # A model path is relative to the recipe file. It is stored absolute, so that any working directory finds it.
        if isinstance(channel, dict) and channel.get("extractor") == "onnx" and "path" in channel.get("options", {}):
            model_path = os.path.expanduser(channel["options"]["path"])
            channel["options"]["path"] = os.path.abspath(os.path.join(os.path.dirname(name), model_path))
    return parse_recipe({"name": Path(name).stem} | values, name)


def parse_recipe(values: Mapping[str, object], origin: str = "recipe") -> Recipe:
    """Validate `values`. An `InputError` names `origin` and the invalid key, counting channels from 1."""
    try:
        return Recipe.model_validate(values)
    except ValidationError as error:
        details = error.errors()[0]
        key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in details["loc"])
        cause = details["msg"].removeprefix("Value error, ")
        raise InputError(": ".join(filter(None, [origin, key, cause]))) from None
