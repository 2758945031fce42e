"""Replacing a collection's generation while other processes search and write."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from more_itertools import chunked, side_effect

from visword.errors import UnavailableError
from visword.features.description import Entry
from visword.indexing.write_queue import WriteQueue
from visword.metadata.provenance import Removal
from visword.metadata.settings import Settings
from visword.solr.alias import Alias
from visword.solr.client import Document
from visword.solr.documents import Attachment
from visword.solr.index import Index
from visword.solr.queries import IDS_PER_FILTER, REMOVED_IMAGES, STORED_IMAGES, build_id_filter
from visword.solr.writer import WRITE_BATCH_SIZE
from visword.vocabulary.vocabulary import Vocabulary

# Yields the images of the source generation that match some filters, as entries for the new one.
EntryProvider = Callable[[Index, Sequence[str]], Iterator[Entry]]
# From the source generation and its entries: the new settings, the new vocabulary, and all entries to write.
RebuildPlan = Callable[[Index, Iterator[Entry]], tuple[Settings, Vocabulary, Iterator[Entry]]]

_MAX_PENDING_BATCHES = 6
_ENCODING_THREADS = 2  # half of the encoding holds the GIL, so a third thread would only wait


def scan_stored_entries(index: Index, filters: Sequence[str]) -> Iterator[Entry]:
    """Yield the entries of `index` that match `filters`, with their stored descriptors."""
    return index.reader.scan_entries(filters)


@dataclass(frozen=True)
class CopyRules:
    """What a new generation gets from its source.

    Attributes:
        provide_entries: Yields the images that are in the results. Removed ones are copied as they are stored.
        filters: Select the images to copy.
        edit_entry: Changes each entry in place.
        edit_attachments: Returns the attachments to write, given the stored ones.
    """

    provide_entries: EntryProvider = scan_stored_entries
    filters: Sequence[str] = ()
    edit_entry: Callable[[Entry], None] = lambda _: None
    edit_attachments: Callable[[list[Attachment]], list[Attachment]] = list


def replace_generation(alias: Alias, plan: RebuildPlan, rules: CopyRules | None = None) -> None:
    """Copy the images under `rules` into a generation built by `plan`, and point `alias` at it.

    The source is read-only while the images that changed during the copy are copied again.
    """
    rules = rules or CopyRules()
    generations, current_settings = alias.generations, alias.get_index().settings
    with generations.build_next(current_settings.shards, current_settings.replicas) as generation:
        alias.commit()
        source = alias.get_index()
        versions = source.reader.load_versions(rules.filters, STORED_IMAGES)
        settings, vocabulary, entries = plan(source, rules.provide_entries(source, rules.filters))
        target = Index(alias.client, settings.for_generation(generation), vocabulary)
        _copy_entries(source, target, entries, rules.filters, rules)
        source.writer.commit()
        versions = _copy_changes(source, target, versions, rules)  # shortens the read-only period
        generations.set_read_only(source.generation, True)
        versions = _copy_changes(source, target, versions, rules)
        target.writer.write_attachments(rules.edit_attachments(source.reader.load_attachments()))
        target.writer.write_settings()
        target.writer.commit()
        image_count, is_read_only = target.statistics.count_stored_images(), generations.is_read_only(source.generation)
        if image_count != len(versions) or not is_read_only:
            raise UnavailableError(
                f'the rebuild of "{alias.name}" was aborted: expected {len(versions)} images and a read-only source, '
                f"got {image_count} and read_only={is_read_only}. The collection is unchanged; retry the rebuild"
            )
        generations.publish(generation)


def stream_entries(index: Index, entries: Iterable[Entry], *, keep_existing: bool = False) -> None:
    """Write `entries` to `index`, replacing none with `keep_existing`. Reading, encoding and sending overlap."""

    def send_batch(encoded: Future[list[Document]]) -> None:
        index.writer.write_documents(encoded.result(), keep_existing=keep_existing)

    with (
        ThreadPoolExecutor(_ENCODING_THREADS) as encoder,
        contextlib.closing(WriteQueue(_MAX_PENDING_BATCHES)) as queue,
    ):
        for batch in chunked(entries, WRITE_BATCH_SIZE):
            queue.submit(functools.partial(send_batch, encoder.submit(index.writer.build_documents, batch)))


def _copy_entries(
    source: Index, target: Index, entries: Iterable[Entry], filters: Sequence[str], rules: CopyRules
) -> None:
    """Write `entries`, and the removed images of `source` that match `filters`, to `target`."""

    def adapt_removed(entry: Entry) -> Entry:
        if not target.settings.has_same_features(source.settings):
            entry.description.serialized_features = b""
            entry.provenance.removals.add(Removal.NO_FEATURES)
        return entry

    removed = map(adapt_removed, source.reader.scan_entries(filters, REMOVED_IMAGES))
    stream_entries(target, side_effect(rules.edit_entry, itertools.chain(entries, removed)))


def _copy_changes(source: Index, target: Index, copied_versions: dict[str, int], rules: CopyRules) -> dict[str, int]:
    """Bring `target` up to date with `source`, and return the versions that it now has at least."""
    versions = source.reader.load_versions(rules.filters, STORED_IMAGES)
    changed_ids = [image_id for image_id, version in versions.items() if copied_versions.get(image_id) != version]
    for ids in chunked(changed_ids, IDS_PER_FILTER):
        filters = [build_id_filter(ids)]
        _copy_entries(source, target, rules.provide_entries(source, filters), filters, rules)
    return versions
