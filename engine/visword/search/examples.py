"""Conversion of the images that callers pass as examples to entries."""

import contextlib
import itertools
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass

from visword.errors import ImageError
from visword.features.description import Entry
from visword.features.pipeline import FeaturePipeline, PipelineCache
from visword.images.decoders.request import FrameRequest
from visword.images.decoding import ImageSource, decode_frames, decode_image, get_source_name
from visword.metadata.identifiers import ImageId, is_image_id
from visword.metadata.normalization import escape_unprintable
from visword.metadata.record import Record
from visword.solr.index import Index
from visword.solr.lookup import fetch_image

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Frame:
    """One frame of a video or a multi-frame file, as a query image.

    Attributes:
        source: The file's path or bytes.
        number: Index of the frame, from 0.
    """

    source: ImageSource
    number: int


# An image source or one of its frames; an indexed image's record or id; or a result of `Collection.describe`.
Example = ImageSource | Frame | Record | Entry


def load_example(index: Index, image: Example, pipelines: PipelineCache, collection_name: str) -> Entry:
    """Fetch `image` from `index` if it refers to an indexed image, or else extract its features with `pipelines`.

    A string in the form of an id is a path only if that file exists. `collection_name` is for `NotFoundError`.
    """
    if isinstance(image, Entry):
        return image
    if isinstance(image, Record | ImageId) or (
        isinstance(image, str) and is_image_id(image) and not os.path.exists(image)
    ):
        return fetch_image(index, index.reader.fetch_entries, image, collection_name)
    pipeline = pipelines.get_verified_pipeline(index.settings)
    source, frame = (image.source, image.number) if isinstance(image, Frame) else (image, None)
    decoded = decode_image(source, min_side=pipeline.min_side, frame=frame)
    if frame is None and decoded.frame is not None and isinstance(source, str | os.PathLike):
        logger.info(
            "%s has several frames; using frame %d (see --frame)", escape_unprintable(os.fspath(source)), decoded.frame
        )
    return pipeline.create_entry(Record.create_anonymous(), decoded)


def extract_frames(pipeline: FeaturePipeline, source: ImageSource, frames: range) -> Iterator[Entry]:
    """Yield the entries under `pipeline` of those `frames` that `source` has. It must have one of them."""
    is_empty = True
    with contextlib.closing(decode_frames(source, FrameRequest(pipeline.min_side, frames.start))) as images:
        for image in itertools.takewhile(lambda image: (image.frame or 0) in frames, images):
            is_empty = False
            yield pipeline.create_entry(Record.create_anonymous(), image)
    if is_empty:
        raise ImageError(get_source_name(source), f"it has no frame {frames.start}")
