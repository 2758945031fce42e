"""The digests by which ingestion recognizes erased files. None of them can be computed from a path or a name alone."""

import json
import os
from collections.abc import Iterable

from visword.features.description import Entry
from visword.images.content import compute_content_digest
from visword.metadata.provenance import GROUP
from visword.solr.documents import Attachment
from visword.solr.index import Index

ATTACHMENT_ID = "erased"


def load_erased_keys(index: Index) -> frozenset[str]:
    """Return the content digests, picture keys, groups and request keys that `index` has erased."""
    attachment = index.reader.load_attachment(ATTACHMENT_ID)
    return frozenset(json.loads(attachment.text) if attachment else ())


def build_attachment(keys: Iterable[str]) -> Attachment:
    """Return the stored form of `keys`."""
    return Attachment(ATTACHMENT_ID, json.dumps(sorted(keys)), b"")


def list_file_keys(anchor: Entry) -> list[str]:
    """Return the keys that identify the file of `anchor`: by content, and by picture if it is saved again."""
    digest = anchor.provenance.file.digest if anchor.provenance.file else ""
    path_key, picture_key = _compute_picture_keys(anchor)
    return list(filter(None, [path_key, digest or picture_key]))


def is_erased(entry: Entry, erased_keys: frozenset[str]) -> bool:
    """Return whether `erased_keys` name the file or the patient of the new image `entry`."""
    groups = [str(values.get(GROUP)) for values in entry.provenance.layers.values()]
    picture_keys = () if entry.record.frame else _compute_picture_keys(entry)
    return not erased_keys.isdisjoint([entry.provenance.digest, *groups, *picture_keys])


def _compute_picture_keys(entry: Entry) -> tuple[str, str]:
    icon, record = entry.description.icon, entry.record
    if len(set(icon)) <= 1:  # other patients have blank pictures too, and a key would be a digest of the path alone
        return "", ""
    return compute_content_digest(icon + os.fsencode(record.path)), compute_content_digest(
        icon + b"%d %d" % record.size
    )
