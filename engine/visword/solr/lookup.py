"""Finding indexed images by id, path, directory or name."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from visword.errors import NotFoundError
from visword.metadata.identifiers import canonicalize_path, is_image_id
from visword.metadata.provenance import Scope
from visword.metadata.record import Record
from visword.solr.index import Index
from visword.solr.queries import (
    ALL_IMAGES,
    build_frame_filter,
    build_id_filter,
    build_location_filter,
    build_path_filter,
)

Value = TypeVar("Value")
ImageReference = str | os.PathLike[str] | Record
ImageReferences = ImageReference | Iterable[ImageReference]


def list_references(images: ImageReferences | None) -> list[ImageReference]:
    """Return `images`, which may be None or one image, as a list."""
    return [images] if isinstance(images, str | os.PathLike | Record) else list(() if images is None else images)


def fetch_image(
    index: Index, fetch: Callable[[list[str]], Mapping[str, Value]], image: ImageReference, collection_name: str
) -> Value:
    """Return what `fetch`, a method of the reader of `index`, reads of `image`. A path means its first frame.

    `collection_name` is for `NotFoundError`.
    """
    text = _get_text(image)
    ids = [text] if is_image_id(text) else index.reader.find_first_ids([build_location_filter(_list_paths(text))], 1)
    for value in fetch(ids).values():
        return value
    raise NotFoundError(f'no image "{text}" in "{collection_name}"')


def select_images(
    index: Index,
    images: Sequence[ImageReference],
    filters: Sequence[str],
    collection_name: str,
    *,
    frames: range | None = None,
    query: str = ALL_IMAGES,
) -> dict[str, Scope]:
    """Return the ids of the selected images in `index`, each with the scope at which it was selected.

    Args:
        index: The collection.
        images: Ids, records, files and directories, each of which must match. If empty, all images.
        filters: Filter queries that narrow the selection.
        collection_name: For `NotFoundError`.
        frames: Frame indices that narrow the selection.
        query: The documents to select from.
    """
    narrowing = [*filters, *([build_frame_filter(frames)] if frames else [])]
    if not images:
        return dict.fromkeys(index.reader.load_versions(narrowing, query), Scope.FRAME)
    texts = list(map(_get_text, images))
    known_ids = index.reader.load_versions([build_id_filter(filter(is_image_id, texts))], query)
    selection: dict[str, Scope] = {}
    for text in texts:
        found = dict.fromkeys([text], Scope.FRAME) if text in known_ids else _select_path(index, text, query)
        if not found:
            raise NotFoundError(f'no image "{text}" in "{collection_name}"')
        selection |= found
    if not narrowing:
        return selection
    return dict.fromkeys(index.reader.load_versions([build_id_filter(selection), *narrowing], query), Scope.FRAME)


def _select_path(index: Index, text: str, query: str) -> dict[str, Scope]:
    if not text or is_image_id(text):
        return {}
    paths = _list_paths(text)
    if ids := index.reader.load_versions([build_location_filter(paths)], query):
        return dict.fromkeys(ids, Scope.FILE)
    directories = [os.path.join(path if "\0" in path else os.path.realpath(path), "") for path in paths]
    return dict.fromkeys(index.reader.load_versions([build_path_filter(directories)], query), Scope.DIRECTORY)


def _get_text(image: ImageReference) -> str:
    return image.id if isinstance(image, Record) else os.fspath(image)


def _list_paths(text: str) -> list[str]:
    """Return `text` as a name and as a path."""
    return [text] + ([] if "\0" in text else [canonicalize_path(text)])
