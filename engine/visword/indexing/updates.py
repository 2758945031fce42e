"""Read-modify-write of images' metadata, with optimistic concurrency."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from more_itertools import chunked, consume

from visword.features.description import Entry
from visword.metadata.history import Change
from visword.metadata.provenance import Provenance, derive_record_values
from visword.metadata.record import Record
from visword.runtime.concurrency import map_concurrently
from visword.solr.alias import Alias
from visword.solr.documents import parse_entry
from visword.solr.index import Index
from visword.solr.queries import IDS_PER_FILTER, STORED_IMAGES, build_file_filter

_UPDATE_BATCH_SIZE = 1024  # larger than a batch of whole documents, since an atomic update carries no descriptors

# Changes an entry's record or provenance in place. After a conflict it is called again, on the other writer's version.
Mutation = Callable[[Entry], None]


@dataclass
class Updater:
    """Applies mutations to the collection `alias`, and counts their effects under `change`.

    Attributes:
        dry_run: Whether nothing is written.
        changed_ids: The images whose labels, group or fields have changed, each with its file's id.
        removed_ids: The images that have left the results.
        manual_counts: For each image, the number of manual values that were changed, or left the results with it.
    """

    alias: Alias
    change: Change
    dry_run: bool = False
    changed_ids: dict[str, str] = field(default_factory=dict)
    removed_ids: set[str] = field(default_factory=set)
    manual_counts: dict[str, int] = field(default_factory=dict)

    def update_images(self, ids: Iterable[str], mutate: Mutation) -> None:
        """Apply `mutate` to those of the images `ids` that exist, whether or not they are in the results."""

        def update_batch(batch: list[str]) -> None:
            self.alias.run(functools.partial(self._update_batch, ids=batch, mutate=mutate))

        consume(map_concurrently(update_batch, chunked(ids, _UPDATE_BATCH_SIZE)))

    def list_frame_ids(self, file_ids: Iterable[str]) -> Iterator[str]:
        """Yield the ids of all committed images of the files `file_ids`, including removed ones."""

        def list_ids(index: Index, batch: list[str]) -> Iterable[str]:
            return index.reader.load_versions([build_file_filter(batch)], STORED_IMAGES)

        for batch in chunked(file_ids, IDS_PER_FILTER):
            yield from self.alias.run(functools.partial(list_ids, batch=batch))

    def _update_batch(self, index: Index, ids: list[str], mutate: Mutation) -> None:
        stored = index.reader.fetch_latest_metadata(ids)
        returning, others = list[Entry](), list[tuple[Record, Entry]]()
        for entry in map(parse_entry, stored.values()):
            record, provenance = entry.record, entry.provenance
            old, was_removed = Record(**vars(record)), bool(provenance.removals)
            mutate(entry)
            derive_record_values(record, provenance)
            if was_removed and not provenance.removals:
                returning.append(entry)
            else:
                others.append((old, entry))
            is_changed = (old.labels, old.group, old.fields) != (record.labels, record.group, record.fields)
            if is_changed and not provenance.removals:
                self.changed_ids[record.id] = provenance.file_id
            if has_left := bool(provenance.removals) and not was_removed:
                self.removed_ids.add(record.id)
            if count := self._count_manual_values(provenance, has_left=has_left):
                self.manual_counts[record.id] = max(count, self.manual_counts.get(record.id, 0))
        if self.dry_run:
            return
        index.writer.write_metadata(others, stored)
        if returning:
            descriptions = index.reader.fetch_latest_descriptions([entry.record.id for entry in returning])
            for entry in returning:
                entry.description = descriptions[entry.record.id]
            index.writer.write_entries(returning, stored)

    def _count_manual_values(self, provenance: Provenance, *, has_left: bool) -> int:
        if not provenance.history:
            return 0
        revisions = [revision for revision in provenance.history if revision.change_id == self.change.id]
        changed_count = len({delta.name for revision in revisions for delta in revision.deltas if delta.layer})
        return changed_count + (provenance.count_manual_values() if has_left else 0)
