"""Access to what lies behind a `Collection`."""

import os

from visword.search.query import Query, compute_query_vector
from visword.solr.document_store import DocumentStore


def get_index(collection):
    return collection.writer.alias.get_index()


def get_store(collection):
    return DocumentStore(collection.client, get_index(collection).generation)


def list_generations(collection):
    return collection.writer.alias.generations.list_all()


def compute_vector(collection, image):
    return compute_query_vector(get_index(collection), Query([collection.describe(image)]))[1]


def get_labels(collection, directory):
    """Return the labels, joined by ";", by path relative to `directory`, or for a frame by (path, frame)."""
    records = {(os.path.relpath(record.path, directory), record.frame): record for record in collection.records()}
    return {key[0] if key[1] is None else key: ";".join(record.labels) for key, record in records.items()}


def list_frame_labels(collection, path):
    """Return the labels of each frame of the file `path`, joined by ";", in order."""
    records = collection.records(filters=[f"path={path}"])
    return [";".join(record.labels) for record in sorted(records, key=lambda record: record.frame or 0)]
