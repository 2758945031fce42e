"""Backups of format 1 with chosen records. The released fixtures have no DICOM groups, and no files on disk."""

import gzip
import hashlib
import hmac
import json
from base64 import b64decode


def compute_row_stamp(labels, group, fields):
    return int.from_bytes(hashlib.blake2b(ascii((labels, group, fields)).encode(), digest_size=6).digest()) + 1


def downgrade_collection(collection, path, edit_record):
    """Restore `collection` from a format 1 backup at `path`, whose records `edit_record(record, hash_group)` changes.

    A record for which it returns False is left out. Return the records by id.
    """
    collection.backup(path)
    header, *documents, _ = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    settings = json.loads(header["visword"])
    lines, records = [header | {"visword": json.dumps(settings | {"format": 1})}], {}

    def hash_group(subject):
        return hmac.digest(settings["group_key"].encode(), subject.encode(), "sha256")[:8].hex()

    for document in documents:
        status = json.loads(b64decode(document.pop("provenance")))["status"] or {"stamp": 0, "images": 1}
        record = json.loads(document["record"])
        record |= {"file_stamp": status["stamp"], "row_stamp": 0, "file_images": status["images"]}
        if record["frame"] is not None:
            record["group"] = hash_group(f"file:{record['path']}")
        if edit_record(record, hash_group) is not False:
            records[record["id"]] = record
            lines.append(document | {"record": json.dumps(record)})
    path.write_bytes(gzip.compress("\n".join(map(json.dumps, [*lines, {"images": len(records)}])).encode()))
    collection.drop()
    collection.restore(path)
    return records
