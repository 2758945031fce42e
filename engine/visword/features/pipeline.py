"""Running the extractors of a recipe."""

import functools
import inspect
from dataclasses import replace

import numpy as np

from visword.errors import InputError, ViswordError
from visword.features.backbones.base import Backbone
from visword.features.description import Description, Entry, serialize_features
from visword.features.extractor import Features
from visword.features.registry import load_extractor
from visword.images.pixels import DecodedImage, resize_image
from visword.images.previews import ICON_SIDE, THUMBNAIL_SIDE, create_icon, encode_jpeg
from visword.metadata.recipe import Channel, Recipe
from visword.metadata.record import Record
from visword.metadata.settings import Settings
from visword.numerics.arrays import PixelArray
from visword.overlays.suppression import suppress_overlays
from visword.overlays.text import cover_text, create_thumbnail
from visword.runtime.config import RuntimeConfig


class _ChannelExtractor:
    """An extractor bound to the options of `channel`. Its backbone loads on first use."""

    def __init__(self, channel: Channel, config: RuntimeConfig) -> None:
        self.extractor = load_extractor(channel.extractor)
        self._options = channel.options
        self._config = config
        signature = inspect.signature(self.extractor.backbone or self.extractor.function)
        try:
            signature.bind(None, **channel.options)
        except TypeError as error:
            names = ", ".join(list(signature.parameters)[1:]) or "none"
            raise InputError(f'the extractor "{channel.extractor}": {error}; its options are: {names}') from None

    @functools.cached_property
    def backbone(self) -> Backbone | None:
        load_backbone = self.extractor.backbone
        return load_backbone(self._config, **self._options) if load_backbone else None

    def extract_features(self, pixels: PixelArray) -> Features:
        return self.extractor(pixels, self.backbone) if self.backbone else self.extractor(pixels, **self._options)


class FeaturePipeline:
    """The extractors of `recipe`, with models located and run as `config` says."""

    def __init__(self, recipe: Recipe, config: RuntimeConfig) -> None:
        self._channels = [_ChannelExtractor(channel, config) for channel in recipe.channels]
        self.min_side = max(THUMBNAIL_SIDE, *(channel.extractor.side for channel in self._channels))

    def load_model_digests(self) -> list[str]:
        """Return the SHA-256 of each backbone's weights, downloading them if necessary."""
        return [channel.backbone.digest for channel in self._channels if channel.backbone]

    def create_entry(self, record: Record, image: DecodedImage) -> Entry:
        """Extract the features of `image`, and complete `record` in place with its size, position and header fields."""
        entry, clean = _create_icon_entry(record, image), suppress_overlays(image, self.min_side)
        features = [channel.extract_features(clean.pixels) for channel in self._channels]
        if clean.area:
            origin, corner = np.reshape(clean.area, (2, 2))
            features = [
                replace(channel, positions=origin + channel.positions * (corner - origin)) for channel in features
            ]
        entry.description.serialized_features = serialize_features(features)
        entry.description.thumbnail = (
            None if image.has_burned_in_text else create_thumbnail(image.pixels, clean.text_masks)
        )
        return entry

    def create_probe(self, record: Record, image: DecodedImage) -> Entry:
        """Return an entry without features that suffices to recognize `image`. `record` is as for `create_entry`."""
        entry, clean = _create_icon_entry(record, image), suppress_overlays(image, self.min_side)
        pixels = cover_text(image.pixels, clean.text_masks)
        entry.description.thumbnail = encode_jpeg(resize_image(pixels, ICON_SIDE, ICON_SIDE), quality=100)
        entry.has_overlays = bool(clean.text_masks) or clean.pixels is not image.pixels
        return entry


def _create_icon_entry(record: Record, image: DecodedImage) -> Entry:
    record.width, record.height = image.size
    record.frame, record.seconds, record.tile = image.frame, image.seconds, image.tile
    record.fields = image.fields | record.fields
    icon = create_icon(image.pixels, keep_borders=bool(image.tile))
    return Entry(record, Description(b"", icon.tobytes()), subject=image.subject)


class PipelineCache:
    """The pipelines of the collection `collection_name`, one for each recipe that it has had."""

    def __init__(self, collection_name: str, config: RuntimeConfig) -> None:
        self._collection_name = collection_name
        self._config = config
        self._pipelines: dict[str, FeaturePipeline] = {}

    def get_pipeline(self, recipe: Recipe) -> FeaturePipeline:
        """Return the pipeline of `recipe`."""
        key = recipe.model_dump_json()
        return self._pipelines.get(key) or self._pipelines.setdefault(key, FeaturePipeline(recipe, self._config))

    def get_verified_pipeline(self, settings: Settings) -> FeaturePipeline:
        """Return the pipeline of `settings`, after checking that the local model weights match its digests."""
        pipeline = self.get_pipeline(settings.recipe)
        if (digests := pipeline.load_model_digests()) != settings.model_digests:
            raise ViswordError(
                f'the local model is not the one that built "{self._collection_name}": expected SHA-256 '
                f"{', '.join(settings.model_digests)}, got {', '.join(digests)}. "
                "Select the expected model with --model, or extract the features again with `visword rebuild --reread`"
            )
        return pipeline
