"""The searchable fields of a document, which are derived from its entry."""

import hashlib
import itertools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from visword.features.description import Entry
from visword.metadata.groups import GROUP_PATTERN, remove_issuer
from visword.metadata.history import is_revertible
from visword.metadata.normalization import BUILT_IN_FIELDS, escape_unprintable, normalize_text, parse_iso_datetime
from visword.metadata.provenance import DELETIONS, GROUP, HEADER_LAYER, Origin, Provenance, Removal
from visword.metadata.record import Record
from visword.runtime.concurrency import limit_blas_threads
from visword.solr import documents
from visword.solr.client import Document
from visword.vocabulary.blocks import Block
from visword.vocabulary.perceptual_hash import compute_hash_terms, decode_icons
from visword.vocabulary.terms import compute_term_frequencies
from visword.vocabulary.vocabulary import Vocabulary

MAX_TERM_LENGTH = 1000  # Lucene rejects terms above 32 KB; the rest of a value is found by text search only
_WORD_FIELDS = ("words", "patch_words", "copy_words")
_SUBJECT_ORIGINS = (Origin.HEADER, Origin.MANIFEST)
_DECIMAL_PATTERN = re.compile(r"-?(0|[1-9]\d{0,14})\.\d{1,15}", re.ASCII)


def get_value_field(name: str) -> str:
    """Return the Solr field that holds the values of the user-visible field `name`."""
    return name if name in BUILT_IN_FIELDS else f"field_{name}"


def get_word_field(block: Block) -> str:
    """Return the Solr field that holds the words of `block`."""
    return "words" if block.is_searchable else "patch_words"


def format_pair(name: str, value: object) -> str:
    """Return the term by which a filter matches `value` in the field `name`."""
    return f"{name}={normalize_text(str(value))[:MAX_TERM_LENGTH]}"


def format_probability(label: str, probability: float) -> str:
    """Return a term that sorts by `probability` among those of the suggested `label`. "" stands for any label."""
    return f"{hashlib.blake2b(ascii(normalize_text(label)).encode(), digest_size=6).hexdigest()}_{probability:.6f}"


@limit_blas_threads()
def build_documents(entries: Sequence[Entry], vocabulary: Vocabulary) -> list[Document]:
    """Return the complete documents of `entries`, with their words under `vocabulary`. A removed image has none."""
    batch = [
        documents.serialize_metadata(entry)
        | documents.serialize_description(entry.description)
        | build_metadata_fields(entry.record, entry.provenance)
        for entry in entries
    ]
    rows = [row for row, entry in enumerate(entries) if not entry.provenance.removals]
    if rows:
        signatures = vocabulary.compute_signatures([entries[row].description for row in rows])
        for row, signature, words in zip(rows, signatures, _build_word_fields(vocabulary, signatures), strict=True):
            batch[row] |= words | {"signature": documents.encode_blob(signature)}
            if icon := entries[row].description.icon:
                batch[row]["copy_words"] = " ".join(compute_hash_terms(decode_icons(icon)))
    return batch


def build_metadata_fields(record: Record, provenance: Provenance) -> Document:
    """Return the fields that derive from `record` and `provenance`. A removed image gets only those for filters."""
    pairs = [
        *(("label", label) for label in record.labels),
        *(("suggested", label) for label in record.suggested),
        *([("group", record.group)] if record.group else []),
        *record.fields.items(),
    ]
    document = _build_filter_fields(record, pairs) | _build_provenance_fields(record, provenance)
    if not provenance.removals:
        document |= {
            "path": document["location"],
            "label": record.labels,
            "suggested": list(record.suggested),
            "group": record.group,
            "text": [
                unicodedata.normalize("NFC", str(text)) for text in (record.title, *(value for _, value in pairs))
            ],
        }
        document |= {get_value_field(name): str(value)[:MAX_TERM_LENGTH] for name, value in record.fields.items()}
    return document


def build_changed_fields(old_record: Record, record: Record, provenance: Provenance) -> Document:
    """Return the atomic update from `old_record` to `record` and `provenance`, in which an empty field is deleted."""
    lost = [f"{prefix}_{name}" for name in old_record.fields for prefix in ("field", "number", "date")]
    lost += ["probabilities"] if old_record.suggested else []
    lost += [*BUILT_IN_FIELDS, "text", *_WORD_FIELDS] if provenance.removals else []
    return dict.fromkeys(lost) | build_metadata_fields(record, provenance)


def _build_filter_fields(record: Record, pairs: Sequence[tuple[str, object]]) -> Document:
    document: Document = {
        "location": escape_unprintable(record.path),
        "pairs": [format_pair(name, value) for name, value in pairs],
        "has": list({name for name, _ in pairs}),
    }
    if record.group and (patient := remove_issuer(record.group)) != record.group:
        document["pairs"].append(format_pair("group", patient))
    if record.suggested:
        probabilities = [("", max(record.suggested.values())), *record.suggested.items()]
        document["probabilities"] = list(itertools.starmap(format_probability, probabilities))
    for name, value in record.fields.items():
        if not isinstance(value, str) or _DECIMAL_PATTERN.fullmatch(value):  # a code such as 578.10 also has an order
            document[f"number_{name}"] = float(value)
        elif timestamp := parse_iso_datetime(value):
            document[f"date_{name}"] = f"{timestamp.isoformat()}Z"
    for name, position in (("frame", record.frame), ("seconds", record.seconds)):
        if position is not None:
            document[f"number_{name}"] = position
    return document


def _build_provenance_fields(record: Record, provenance: Provenance) -> Document:
    removals, history = provenance.removals, provenance.history
    kinds = ["removed" if removals else "image"]
    if removals and removals <= DELETIONS | {Removal.NO_FEATURES}:
        kinds.append("withheld")  # although its file has it
    if record.tile:
        kinds.append("tile")
    if any(layer.origin is Origin.EXPORT for layer in provenance.layers):
        kinds.append("edited")
    groups = {values.get(GROUP) for layer, values in provenance.layers.items() if layer.origin in _SUBJECT_ORIGINS}
    groups.add(record.group)
    if record.seconds is not None:  # a video's own group is no patient's, so filters need not hash an ID for it
        groups.discard(provenance.get_value(HEADER_LAYER, GROUP))
    subjects = [str(group) for group in groups if group and GROUP_PATTERN.fullmatch(str(group))]
    document: Document = {
        "kind": kinds,
        "file": provenance.file_id or record.id,
        "subjects": [*subjects, *map(remove_issuer, subjects)],
        "changes": [f"{revision.change_id} {revision.action}" for revision in history],
        "revertible": [
            f"{revision.change_id} {revision.action}" for revision in history if is_revertible(provenance, revision)
        ],
    }
    if provenance.file:
        kinds.append("file")
        document["digest"] = provenance.file.digest
        document["stamps"] = documents.serialize_stored_file(record, provenance.file, removals)
    return document


def _build_word_fields(vocabulary: Vocabulary, signatures: Sequence[bytes]) -> list[dict[str, str]]:
    """Return each image's words as `term|frequency`, the input of Solr's delimitedTermFrequency filter."""
    images = [{"words": "", "patch_words": ""} for _ in signatures]
    for block, rows, words, frequencies in compute_term_frequencies(vocabulary, signatures):
        values = np.column_stack([words, frequencies]).ravel().tolist()
        starts = np.searchsorted(rows, np.arange(len(signatures) + 1)).tolist()
        field, template = get_word_field(block), f"{block.prefix}%d|%d "
        for fields, (start, stop) in zip(images, itertools.pairwise(starts), strict=True):
            fields[field] += template * (stop - start) % tuple(values[2 * start : 2 * stop])  # faster than a join
    return [{field: text.rstrip() for field, text in fields.items()} for fields in images]
