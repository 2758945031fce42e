"""Adding files, bytes and arrays in the caller's process."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from more_itertools import chunked

from visword.errors import ImageError, InputError
from visword.features.description import Entry
from visword.features.pipeline import FeaturePipeline
from visword.images.content import SourceFile, compute_content_digest, compute_file_digest, describe_file
from visword.images.decoders.request import FrameRequest
from visword.images.decoding import ImageSource, decode_frames, decode_image, is_pillow_image
from visword.indexing.file_updates import FileUpdate, allocate_file_id, remove_files, update_stored_files
from visword.indexing.frame_writing import Completion, ExtractedFrame, complete_files
from visword.indexing.identity import FileMatcher
from visword.indexing.updates import Updater
from visword.indexing.writer import CollectionWriter
from visword.metadata.edits import Edit, normalize_values
from visword.metadata.groups import GroupHasher
from visword.metadata.history import Change, create_change, track_change
from visword.metadata.identifiers import build_content_name, canonicalize_path
from visword.metadata.normalization import Labels, escape_unprintable
from visword.metadata.provenance import Scope
from visword.metadata.record import Record
from visword.solr.documents import StoredFile
from visword.solr.index import Index
from visword.solr.queries import build_digest_filter, build_id_filter, build_location_filter
from visword.vocabulary.training import TRAINING_SAMPLE_SIZE

_MAX_COLOR_CHANNELS = 4

logger = logging.getLogger(__name__)


class _Input(NamedTuple):
    source: ImageSource
    file: SourceFile  # its fingerprint is 0 unless it is a file that was added under its path
    digest: str
    edit: Edit


def add_images(
    writer: CollectionWriter,
    images: ImageSource | Iterable[ImageSource],
    *,
    labels: Sequence[Labels] | str | None,
    groups: Sequence[str] | str | None,
    fields: Sequence[Mapping[str, object]] | Mapping[str, object] | None,
    names: Sequence[str] | str | None,
) -> list[str]:
    """Add `images` with `labels`, `groups`, `fields` and `names` through `writer`, as `Collection.add` describes."""
    if _is_single_image(images):
        sources = [cast(ImageSource, images)]
        labels = labels if labels is None or isinstance(labels, str) else [cast(Labels, labels)]
    else:
        sources = list(cast(Iterable[ImageSource], images))
    edits = [
        Edit(normalize_values(*arguments))
        for arguments in zip(
            _broadcast_argument("labels", labels, len(sources)),
            _broadcast_argument("groups", groups, len(sources)),
            _broadcast_argument("fields", fields, len(sources)),
            strict=True,
        )
    ]
    inputs = list(map(_describe_input, sources, _broadcast_argument("names", names, len(sources)), edits))
    by_path: dict[str, _Input] = {}
    for item in inputs:  # an image that is given twice is read once, and its later values win
        earlier_values = by_path[item.file.path].edit.values if item.file.path in by_path else {}
        by_path[item.file.path] = item._replace(edit=Edit(earlier_values | item.edit.values))
    if names is not None and len(by_path) < len(inputs):
        raise InputError("names has a duplicate, so one image would replace another; give each image its own name")

    updates, errors = _index_inputs(writer, by_path)
    ids = [image_id for item in inputs for image_id in updates[item.file.path].image_ids]
    if errors:
        totals = f" ({len(errors)} could not be read; {len(ids)} images were added)" if len(sources) > 1 else ""
        raise ImageError(errors[0].name, errors[0].reason + totals)
    return ids


def _index_inputs(
    writer: CollectionWriter, inputs: dict[str, _Input]
) -> tuple[dict[str, FileUpdate], list[ImageError]]:
    settings = writer.resolve_settings()
    pipeline = writer.pipelines.get_verified_pipeline(settings)
    updater = Updater(writer.alias, create_change("add"))
    stored_files = []
    if settings.generation:
        writer.alias.prepare_writes()
        stored_files = writer.alias.run(functools.partial(_load_related_files, inputs=inputs))
    matcher = _match_inputs(writer, inputs, stored_files, pipeline)
    used_ids = {stored.id for stored in stored_files}
    updates = {}
    for path, item in inputs.items():
        stored = matcher.matches.get(path) if path in matcher.frame_matches else None
        file_id = stored.id if stored else allocate_file_id(path, item.digest, used_ids)
        assign = functools.partial(_apply_edit, item.edit, updater.change)
        frame_match = matcher.frame_matches.get(path)
        updates[path] = FileUpdate(item.file, file_id, stored, item.digest, assign, True, frame_match, readmit=True)
    remove_files(updater, matcher.list_replaced())
    update_stored_files(updater, list(updates.values()), GroupHasher(settings.group_hmac_key))
    errors: list[ImageError] = []
    completions: list[Completion] = []

    def extract_frames() -> Iterator[ExtractedFrame]:
        for path, update in updates.items():
            try:
                report_damage = functools.partial(logger.warning, "%s: %s", escape_unprintable(path))
                for image in decode_frames(
                    inputs[path].source, FrameRequest(pipeline.min_side, report_damage=report_damage)
                ):
                    record = Record(update.allocate_image_id(image.frame), path, on_disk=bool(update.file.fingerprint))
                    update.image_ids.append(record.id)
                    yield ExtractedFrame(update, pipeline.create_entry(record, image))
                if image.frame is not None or update.stored:
                    completions.append(Completion(update, 0 if image.frame is None else image.frame + 1))
            except ImageError as error:
                errors.append(error)

    for batch in chunked(extract_frames(), TRAINING_SAMPLE_SIZE):
        writer.write_frames(batch, settings)
    complete_files(updater, completions)
    if any(update.image_ids for update in updates.values()):
        writer.commit_and_retrain()
    return updates, errors


def _load_related_files(index: Index, inputs: dict[str, _Input]) -> list[StoredFile]:
    """Return the stored files that one of `inputs` may be, or whose id it would get."""
    digests = {item.digest for item in inputs.values()} - {""}
    filters = [build_location_filter(inputs), build_digest_filter(digests)]
    files = {stored.id: stored for query in filters for stored in index.reader.load_files([query])}
    while found := index.reader.load_files(
        [build_id_filter(allocate_file_id(path, item.digest, files) for path, item in inputs.items())]
    ):
        files |= {stored.id: stored for stored in found}
    return list(files.values())


def _match_inputs(
    writer: CollectionWriter, inputs: dict[str, _Input], stored_files: list[StoredFile], pipeline: FeaturePipeline
) -> FileMatcher:
    def probe_inputs(paths: list[str]) -> dict[str, list[Entry]]:
        probes: dict[str, list[Entry]] = {}
        for path in paths:
            with contextlib.suppress(ImageError):  # extraction reports it
                for image in decode_frames(inputs[path].source, FrameRequest(pipeline.min_side)):
                    probes.setdefault(path, []).append(pipeline.create_probe(Record("", path), image))
        return probes

    files = {path: item.file for path, item in inputs.items()}
    digests = {path: item.digest for path, item in inputs.items()}
    matcher = FileMatcher(writer.alias, files, stored_files, digests, verify_content=True)
    matcher.match_by_content()
    matcher.match_by_picture(files, probe_inputs)
    return matcher


def _apply_edit(edit: Edit, change: Change, entry: Entry, _: GroupHasher) -> None:
    with track_change(entry.provenance, change):
        edit.apply(entry.provenance, Scope.FILE)


def _is_single_image(images: ImageSource | Iterable[ImageSource]) -> bool:
    if isinstance(images, np.ndarray):
        return images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= _MAX_COLOR_CHANNELS)
    return isinstance(images, str | os.PathLike | bytes) or is_pillow_image(images)


def _describe_input(source: ImageSource, name: str | None, edit: Edit) -> _Input:
    if isinstance(source, str | os.PathLike):
        path = canonicalize_path(source) if name is None else name
        if not os.path.isfile(source):  # decoding reports the cause
            return _Input(source, SourceFile(path, "", 0, 0), "", edit)
        file = describe_file(path, os.stat(source))
        return _Input(source, file if name is None else file._replace(fingerprint=0), compute_file_digest(source), edit)
    source = decode_image(source).pixels if is_pillow_image(source) else source
    data = (
        source if isinstance(source, bytes) else repr(np.asarray(source).shape).encode() + np.asarray(source).tobytes()
    )
    path = build_content_name(data) if name is None else name
    return _Input(source, SourceFile(path, "", len(data), 0), compute_content_digest(data), edit)


def _broadcast_argument(name: str, value: Iterable[Any] | None, image_count: int) -> list[Any]:
    """Return one item per image. None, a string or a mapping applies to all images."""
    if value is None or isinstance(value, str | Mapping):
        return [value] * image_count
    items = list(value)
    if len(items) != image_count:
        raise InputError(f"{name} must have one item per image: expected {image_count}, got {len(items)}")
    return items
