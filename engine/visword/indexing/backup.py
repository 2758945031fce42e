"""A collection as one file of gzipped JSON lines: a header, the images, and their count."""

import gzip
import json
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import orjson
from safetensors import SafetensorError

from visword.errors import InputError, ViswordError
from visword.features.description import Entry
from visword.indexing.frame_writing import create_placeholder
from visword.indexing.migration import RecordMigrator
from visword.indexing.rebuild import stream_entries
from visword.metadata.provenance import Removal
from visword.metadata.settings import FORMAT_VERSION, Settings, parse_settings
from visword.runtime.files import open_atomic
from visword.solr import documents
from visword.solr.alias import Alias
from visword.solr.client import Document
from visword.solr.generations import GENERATION_SEPARATOR
from visword.solr.index import Index
from visword.solr.queries import STORED_IMAGES
from visword.vocabulary.serialization import parse_vocabulary, serialize_vocabulary

_MAGIC = b'{"visword"'
_MAX_LINE_BYTES = 1 << 29
_GZIP_WBITS = 16 + zlib.MAX_WBITS
# A damaged line is parsed before gzip reaches its checksum, so it can fail in any way.
_CORRUPTION_ERRORS = (
    OSError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    zlib.error,
    SafetensorError,
)


def write_backup(index: Index, path: Path) -> int:
    """Write `index` to `path` atomically, and return the number of images in the results."""
    if path.exists():
        _check_replaceable(path, index.settings)
    header = {
        "visword": index.settings.model_dump_json(),
        "arrays": documents.encode_blob(serialize_vocabulary(index.vocabulary)),
        "notes": list(map(documents.serialize_attachment, index.reader.load_attachments())),
    }
    # Base64 of compressed data has no repeats, and LZ77 matching would take most of the time.
    compressor = zlib.compressobj(wbits=_GZIP_WBITS, strategy=zlib.Z_HUFFMAN_ONLY)

    def compress_line(value: object) -> bytes:
        return compressor.compress(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE))

    stored_count = image_count = 0
    try:
        with open_atomic(path, private=True) as file:
            file.write(compress_line(header))
            for document in index.reader.scan_serialized_entries((), STORED_IMAGES, f"{documents.ENTRY_FIELDS},path"):
                stored_count += 1
                image_count += document.pop("path", None) is not None  # a removed image has none
                file.write(compress_line(document))
            file.write(compress_line({"images": stored_count}) + compressor.flush())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror.lower() if error.strerror else error}") from error
    return image_count


def restore_backup(alias: Alias, path: Path, shards: int, replicas: int, cache_directory: Path) -> None:
    """Create the collection `alias` from `path`, with `shards` and `replicas`. It appears only when it is complete.

    A backup of format 1 is migrated, with `cache_directory` as for `RecordMigrator`.
    """
    if alias.exists():
        raise InputError(f'the collection "{alias.name}" already exists; restore under another name, or drop it first')
    if not _is_backup(path):
        cause = "not a visword backup, or its beginning is corrupt" if path.exists() else "no such file"
        raise InputError(f"{path}: {cause}")
    try:
        header = next(_read_lines(path))
        settings = parse_settings(header["visword"], str(path))
        vocabulary = parse_vocabulary(settings.recipe, documents.read_blob(header, "arrays"))
        is_current = settings.format_version == FORMAT_VERSION
        migrator = None if is_current else RecordMigrator(settings, _read_documents(path), cache_directory)
        entries = map(migrator.migrate_document if migrator else documents.parse_entry, _read_documents(path))
        settings = settings.model_copy(
            update={"shards": shards, "replicas": replicas, "format_version": FORMAT_VERSION}
        )
        with alias.generations.build_next(shards, replicas) as generation:
            index = Index(alias.client, settings.for_generation(generation), vocabulary)
            stream_entries(index, _repair_anchors(entries))
            index.writer.write_attachments(map(documents.parse_attachment, header["notes"]))
            index.writer.write_settings()
            index.writer.commit()
            if alias.exists():
                raise InputError(f'another job created "{alias.name}" meanwhile; restore under another name')
            alias.generations.publish(generation)
    except (ViswordError, *_CORRUPTION_ERRORS) as error:
        if isinstance(error, ViswordError) and _has_valid_checksum(path):
            raise
        raise InputError(f"{path} is corrupt or truncated; nothing was restored. Copy it again") from error
    if migrator:
        migrator.hasher.delete_cache()


def _repair_anchors(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yield `entries`, such that the next ingest completes a file that was being written during the backup."""
    frame_counts: Counter[tuple[str, str, str]] = Counter()
    anchors: dict[str, Entry] = {}
    placeholders: dict[str, Entry] = {}
    still_ids: set[str] = set()
    for entry in entries:
        record, provenance = entry.record, entry.provenance
        if record.frame is not None and Removal.FRAME_MISSING not in provenance.removals:
            frame_counts[provenance.file_id, provenance.digest, record.path] += 1
        if record.frame is None:
            still_ids.add(record.id)
        elif provenance.file:
            anchors[record.id] = entry
            continue
        elif provenance.file_id not in placeholders:
            placeholders[provenance.file_id] = create_placeholder(entry)
        yield entry
    for anchor in (placeholders | anchors).values():
        if (status := anchor.provenance.file) and anchor.record.id not in still_ids:
            is_complete = frame_counts[anchor.record.id, status.digest, anchor.record.path] == status.image_count
            fingerprint = status.fingerprint if is_complete else 0
            anchor.provenance.file = status._replace(fingerprint=fingerprint, row_fingerprint="")
            yield anchor


def _check_replaceable(path: Path, settings: Settings) -> None:
    if not _is_backup(path):
        raise InputError(f"{path} exists and is not a visword backup; choose another name")
    try:
        stored = json.loads(next(_read_lines(path))["visword"])
        name, key = stored["generation"].rpartition(GENERATION_SEPARATOR)[0], stored["group_key"]
    except _CORRUPTION_ERRORS:
        raise InputError(
            f"{path} is a corrupt backup of an unknown collection; delete it, or choose another name"
        ) from None
    is_same_name = name == str(settings.generation).rpartition(GENERATION_SEPARATOR)[0]
    if not is_same_name or key != settings.group_hmac_key:
        owner = f'an earlier collection "{name}"' if is_same_name else f'the collection "{name}"'
        raise InputError(f"{path} is the backup of {owner}; choose another name, or delete it")


def _read_lines(path: Path) -> Iterator[Document]:
    with gzip.open(path) as file:
        yield from map(orjson.loads, iter(lambda: file.readline(_MAX_LINE_BYTES), b""))


def _read_documents(path: Path) -> Iterator[Document]:
    lines, image_count, expected_count = _read_lines(path), 0, None
    next(lines)
    for line in lines:  # to the end of the file, where gzip verifies its checksum
        if "images" in line:
            expected_count = line["images"]
        else:
            image_count += 1
            yield line
    if expected_count != image_count:
        raise EOFError(f"expected {expected_count or 'more'} images, got {image_count}")


def _has_valid_checksum(path: Path) -> bool:
    try:
        with gzip.open(path) as file:
            while file.read(1 << 20):
                pass
    except (OSError, EOFError, zlib.error):
        return False
    return True


def _is_backup(path: Path) -> bool:
    try:
        with gzip.open(path) as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except (OSError, EOFError, zlib.error):
        return False
