"""Permanent erasure. Solr keeps a deleted document in its files, so the rest move to a new generation."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from more_itertools import chunked

from visword.errors import InputError, NotFoundError, UnavailableError
from visword.features.description import Entry
from visword.images.content import compute_file_digest
from visword.indexing import erasure_list
from visword.indexing.rebuild import CopyRules, replace_generation
from visword.metadata.groups import ISSUER_SEPARATOR, parse_subject, remove_issuer
from visword.metadata.identifying_fields import is_patient_id_field
from visword.metadata.normalization import normalize_text
from visword.metadata.provenance import GROUP
from visword.metadata.settings import Settings
from visword.solr import queries
from visword.solr.alias import Alias
from visword.solr.documents import METADATA_FIELDS, Attachment, parse_entry
from visword.solr.index import Index
from visword.solr.statistics import UNLIMITED
from visword.vocabulary.vocabulary import Vocabulary

# Returns the ids of the images to erase, and the hashed groups whose future files are left out.
Selector = Callable[[Index], tuple[Iterable[str], Iterable[str]]]


def erase_images(alias: Alias, select: Selector, request: str, *, dry_run: bool) -> int:
    """Erase the whole files of the images that `select` returns from `alias`, and return the number of images.

    The same `request` may be repeated although it then matches nothing. With `dry_run`, they are only counted.
    """
    alias.prepare_writes()
    hasher = alias.get_index().hasher
    request_key = hasher.stretch_digest(hasher.compute_digest(f"request:{request}"))
    erased_count, retained_ids = 0, set[str]()
    while True:  # until no job has added a matching image meanwhile
        index = alias.get_index()
        try:
            ids, groups = select(index)
        except (NotFoundError, InputError):
            if request_key not in erasure_list.load_erased_keys(index):
                raise
            break
        # A pass removes suggestions, after which a retained image may match the filters.
        if not (file_ids := _find_file_ids(index, ids) - retained_ids):
            break
        image_ids = set(index.reader.load_versions([queries.build_file_filter(file_ids)], queries.STORED_IMAGES))
        if dry_run:
            return len(image_ids)
        retained_ids = index.reader.load_versions(query=queries.ANCHORS).keys() - file_ids
        _copy_remaining(alias, index, file_ids, image_ids, {request_key, *groups, *_compute_keys(index, file_ids)})
        erased_count += len(image_ids)
    if not dry_run:
        _delete_stale_copies(alias)
    return erased_count


def select_patient(index: Index, patient: str) -> tuple[list[str], set[str]]:
    """Return the images of `patient`, an ID or a group, in `index`, including removed ones, and their hashed groups."""
    if not patient.strip():
        raise InputError("patient is empty; give the patient's ID")
    hashed = {patient.strip(), *index.hasher.list_possible_groups(patient)}
    names = [GROUP, *filter(is_patient_id_field, index.statistics.field_names)]
    literal_query = " OR ".join(queries.build_pair_filter(name, patient) for name in names)
    ids, groups = [], set()
    for query in (queries.build_subject_filter(hashed), literal_query):
        for entry in index.reader.scan_metadata([query], queries.STORED_IMAGES):
            ids.append(entry.record.id)
            values = (str(values.get(GROUP)) for values in entry.provenance.layers.values())
            groups |= {group for group in values if {group, remove_issuer(group)} & hashed - {patient.strip()}}
    if not ids:
        raise NotFoundError("no image has this patient's ID or group; check it with --filter group=ID")
    if (issuer_count := sum(group != remove_issuer(group) for group in groups)) > 1:
        raise InputError(
            f"{issuer_count} issuers have a patient with this ID; "
            f"name one as {parse_subject(patient).patient_id}{ISSUER_SEPARATOR}ISSUER"
        )
    return ids, groups


def _find_file_ids(index: Index, ids: Iterable[str]) -> set[str]:
    filters = (queries.build_id_filter(batch) for batch in chunked(ids, queries.IDS_PER_FILTER))
    return {
        entry.provenance.file_id
        for id_filter in filters
        for entry in index.reader.scan_metadata([id_filter], queries.STORED_IMAGES)
    }


def _compute_keys(index: Index, file_ids: set[str]) -> Iterator[str]:
    filters, fields = [queries.build_id_filter(file_ids)], f"{METADATA_FIELDS},icon"
    for anchor in map(parse_entry, index.reader.scan_serialized_entries(filters, queries.STORED_IMAGES, fields)):
        status = anchor.provenance.file
        if status and not status.digest and anchor.record.on_disk and not anchor.provenance.removals:
            anchor.provenance.file = status._replace(digest=compute_file_digest(anchor.record.path))
        yield from erasure_list.list_file_keys(anchor)


def _copy_remaining(alias: Alias, index: Index, file_ids: set[str], image_ids: set[str], keys: set[str]) -> None:
    filters = [queries.build_negation(queries.build_file_filter(file_ids))]
    labels = set(map(normalize_text, index.statistics.count_values(["label"], filters, UNLIMITED)["label"]))

    def plan_generation(source: Index, entries: Iterator[Entry]) -> tuple[Settings, Vocabulary, Iterator[Entry]]:
        vocabulary = source.vocabulary
        if metric := vocabulary.metric:
            training_ids = [image_id for image_id in metric.training_ids if image_id not in image_ids]
            vocabulary = replace(vocabulary, metric=replace(metric, training_ids=training_ids))
        return source.settings, vocabulary, entries

    def edit_entry(entry: Entry) -> None:
        suggested = entry.record.suggested.items()
        entry.record.suggested = {label: score for label, score in suggested if normalize_text(label) in labels}

    def edit_attachments(attachments: list[Attachment]) -> list[Attachment]:
        kept, all_keys = [], set(keys)
        for attachment in attachments:
            if attachment.id == erasure_list.ATTACHMENT_ID:
                all_keys.update(json.loads(attachment.text))
            elif labels.issuperset(map(normalize_text, json.loads(attachment.text).get("labels", ()))):
                kept.append(attachment)  # a model that names an erased label is fitted again when it is needed
        return [*kept, erasure_list.build_attachment(all_keys)]

    replace_generation(
        alias, plan_generation, CopyRules(filters=filters, edit_entry=edit_entry, edit_attachments=edit_attachments)
    )


def _delete_stale_copies(alias: Alias) -> None:
    alias.generations.delete_stale_generations()
    if len(alias.generations.list_all()) > 1:
        raise UnavailableError(
            f'an earlier copy of "{alias.name}" is still in Solr, or another job is rebuilding it; run erase again'
        )
    alias.client.clear_managed_logs()
